"""Measure a meter's electrical zero, or its gain against a known resistor.

First take the board off the shunt, and power it some other way if it hosts the meter. A zero
cannot show gain error: for that, put a resistor in the board's place and give --load-ohm.
The exit status is 1 if a read fails or the error is more than the datasheet allows.

Examples:
  opjoule zero --rig sim-pi4
  opjoule zero --rig pi4 --load-ohm 10
"""

import argparse
import json
from dataclasses import asdict

from opjoule.cli.rig_flags import add_rig_arguments, flag_settings

FORMAT_VERSION = 1


def configure(parser: argparse.ArgumentParser) -> None:
    add_rig_arguments(parser)
    add = parser.add_argument
    add("--repeats", type=int, default=4, metavar="N", help="recordings (default: 4)")
    add("--samples", type=int, default=4000, metavar="N", help="in each repeat (default: 4000)")
    add("--load-ohm", type=float, metavar="OHMS", help="the resistor in the board's place")
    add(
        "--tolerance",
        type=float,
        default=0.02,
        metavar="SHARE",
        help="of the shunt and that resistor together (default: 0.02)",
    )
    add("--json", action="store_true", help="print the figures as JSON")


def run(args: argparse.Namespace) -> int:
    from opjoule.api.measuring import zero

    rig, found = zero(
        *(args.rig, args.rigs, flag_settings(args)),
        repeats=args.repeats,
        samples=args.samples,
        load_ohm=args.load_ohm,
        tolerance=args.tolerance,
    )
    if args.json:
        about = {"format_version": FORMAT_VERSION, "rig": rig.name, "simulated": rig.simulated}
        print(json.dumps(about | asdict(found) | {"passed": found.passed}, indent=2))
        return int(not found.passed)

    title = f"Known load of {args.load_ohm:g} Ω" if args.load_ohm else "Electrical zero"
    limits = rig.meter.limits
    assert limits  # or it would have had no zero
    print(f"{title} on {rig.name}{' (simulated)' * rig.simulated}, {limits.shunt_ohm:g} Ω shunt")
    lines = {
        "samples": f"{args.repeats} × {found.samples:,}",
        "mean apparent current": _milliamps(found.mean_a),
        "repeat means": ", ".join(map(_milliamps, found.repeat_means_a)),
        "between-repeat SD": _milliamps(found.between_repeat_sd_a),
        "sample SD": _milliamps(found.sample_sd_a),
        "read failures": str(found.read_failures),
    }
    if found.gain_error is not None:
        lines["expected current"] = f"{_milliamps(found.expected_a)} at {found.voltage_v:.3f} V"
        lines["gain error"] = f"{found.gain_error:+.2%}"
    for label, text in lines.items():
        print(f"  {label:23}{text}")
    limit = _milliamps(found.allowed_error_a + found.noise_error_a)
    allowed = f"the ±{limit} that the parts' limits and the noise allow"
    if found.passed:
        print(f"The error is within {allowed}.")
    elif found.read_failures:
        print("Some reads failed. Shorten and reseat the SDA and SCL wires.")
    elif args.load_ohm:
        print(f"The error exceeds {allowed}. Check shunt_ohm against the shunt's marking.")
    else:
        print(f"The error exceeds {allowed}. Is something still drawing through the shunt?")
    return int(not found.passed)


def _milliamps(current_a: float | None) -> str:
    return "needs 2 repeats" if current_a is None else f"{current_a * 1e3:.3f} mA"
