"""Run a campaign on a rig: on the frozen study, or on the .tflite files that you name.

The same command resumes a campaign that was stopped, and loses no finished trial. With files
named, it ends with a comparison that says which differences exceed the noise. The exit status
is 1 if a named file was not measured, or a model that runs has no valid trial.

Examples:
  opjoule measure --rig host small.tflite large.tflite --out comparison
  opjoule measure --rig host model.tflite --per-op
  opjoule measure --rig pi4 --set shunt_ohm=0.01
  opjoule measure --rig pi4 --top-up
"""

import argparse
import json
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from opjoule.cli.model_files import add_shape_argument
from opjoule.cli.rig_flags import add_rig_arguments, flag_settings

# A dropped SSH link or a `kill` must put the governor back, just as Ctrl-C does.
_ENDINGS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


def configure(parser: argparse.ArgumentParser) -> None:
    add_rig_arguments(parser)
    add = parser.add_argument
    add("models", type=Path, nargs="*", metavar="MODEL", help="a .tflite file")
    add(
        "--inputs",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="examples in a .npy or .npz file, once for all models or once for each "
        "(default: seeded random inputs)",
    )
    add_shape_argument(parser)
    add(
        "--family",
        action="append",
        default=[],
        metavar="NAME[=PATTERN]",
        help="the files' family: once for all, once for each, or as in 'small=tiny_*' for the "
        "files that match (default: each model is its own)",
    )
    add("--freeze", type=Path, metavar="DIR", help="a freeze other than the study's")
    add(
        "--only",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME",
        help="just these models, families or tasks; `pairs` stands for the matched pairs",
    )
    add("--top-up", action="store_true", help="just what this rig's earlier campaigns lack")
    add(
        "--bridge",
        type=int,
        default=3,
        metavar="N",
        help="models that --only and --top-up share with earlier campaigns, to show drift "
        "(default: 3)",
    )
    add("--per-op", action="store_true", help="also measure each layer by itself")
    add(
        "--out",
        type=Path,
        metavar="DIR",
        help="the campaign's folder (default: a new one in measurements/local)",
    )
    add("--repetitions", type=int, metavar="N", help="trials of each model (default: 5)")
    add(
        "--window",
        type=float,
        dest="window_s",
        metavar="SECONDS",
        help="the least time that a trial runs its model (default: 10 with a meter and 0.1 "
        "without, unless the study's params.yaml says otherwise)",
    )
    add("--seed", type=int, metavar="N", help="fixes the trials' order (default: a new order)")
    add(
        "--calibration",
        action=argparse.BooleanOptionalAction,
        help="measure the calibration graphs, small untrained networks from which `opjoule "
        "predict` learns a rig's costs, also with no model (default: only for a freeze on host)",
    )
    add("--json", action="store_true", help="print a list with each model's results")


def run(args: argparse.Namespace) -> int:
    from opjoule.api.measuring import measure
    from opjoule.cli.measure_summary import print_summary, remind_of_unshared

    with _ending_tidily():
        measurement = measure(
            args.models,
            rig=args.rig,
            rigs=args.rigs,
            out=args.out,
            inputs=args.inputs,
            shapes=args.shape,
            families=args.family,
            freeze=args.freeze,
            only=args.only,
            top_up=args.top_up,
            bridge=args.bridge,
            per_op=args.per_op,
            seed=args.seed,
            settings=flag_settings(args),
        )
    if args.json:
        print(json.dumps([asdict(each) for each in measurement.results], indent=2))
    else:
        print_summary(measurement.campaign, measurement.results)
    remind_of_unshared()
    return int(not measurement.complete)


@contextmanager
def _ending_tidily() -> Iterator[None]:
    before = {ending: signal.getsignal(ending) for ending in _ENDINGS}
    for ending, handler in before.items():
        if handler is not signal.SIG_IGN:  # as under nohup
            signal.signal(ending, _interrupt_once)
    try:
        yield
    finally:
        for ending, handler in before.items():
            if signal.getsignal(ending) is _interrupt_once:
                signal.signal(ending, handler)


def _interrupt_once(*_: object) -> None:
    """A hang-up often comes twice, and a second interrupt would cut the restoring short."""
    for ending in _ENDINGS:
        signal.signal(ending, lambda *_: None)
    raise KeyboardInterrupt
