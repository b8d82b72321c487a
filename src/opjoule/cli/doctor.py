"""Check a rig and say how to mend it: runtime, clock, rights, heat, load, wiring, meter and shunt.

It leaves the board's settings as they are. The exit status is 1 if a check fails.

Example:
  opjoule doctor --rig sim-pi4 --set sim.fault=swapped_leads
"""

import argparse

from opjoule.cli.rig_flags import add_rig_arguments, flag_settings


def configure(parser: argparse.ArgumentParser) -> None:
    add_rig_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from opjoule.api.measuring import doctor

    rig, findings = doctor(args.rig, args.rigs, flag_settings(args))
    print(f"Rig {rig.name}{' (simulated)' * rig.simulated}")
    for level, topic, text in findings:
        print(f"  {level:5} {topic:14} {text}")
    ready = all(finding.level != "fail" for finding in findings)
    print("Ready to measure." if ready else "Not ready: mend what failed, and check again.")
    return int(not ready)
