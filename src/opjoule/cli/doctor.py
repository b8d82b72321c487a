"""Check a rig and say how to mend it: runtime, clock, rights, heat, load, wiring, meter and shunt.

It leaves the board's settings as they are. The exit status is 1 if a check fails.

Example:
  opjoule doctor --rig sim-pi4 --set sim.fault=swapped_leads
"""

import argparse

from opjoule.cli.rig_flags import add_rig_arguments, chosen_rig, flag_settings


def configure(parser: argparse.ArgumentParser) -> None:
    add_rig_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from opjoule.api.measuring import study_rules
    from opjoule.bench.doctor import examine

    flags = flag_settings(args)
    changes = flags.pop("validity", {})
    study, rig, seed = chosen_rig(args.rig, flags)
    rules = study_rules(study, changes)
    print(f"Rig {rig.name}{' (simulated)' * rig.simulated}")
    failed = False
    for level, topic, text in examine(rig, rules, seed):
        print(f"  {level:5} {topic:14} {text}", flush=True)
        failed |= level == "fail"
    print("Not ready: mend what failed, and check again." if failed else "Ready to measure.")
    return int(failed)
