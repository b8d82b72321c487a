"""Run one stage of the pipeline. `dvc repro` calls this, and knows which stages are due.

`dvc stage list` describes them.

Example:
  opjoule stage prepare cifar10
"""

import argparse

from opjoule.study.check import check_study
from opjoule.study.layout import Study
from opjoule.study.stages import STAGES, run_stage


def configure(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(subject=None)
    stages = parser.add_subparsers(dest="stage", required=True)
    for name in ("check", *STAGES):
        stage = stages.add_parser(name, epilog=f"Example: dvc repro {name}")
        if name in STAGES and (key := STAGES[name].each_of):
            stage.add_argument("subject", metavar="NAME", help=f"one of `{key}` in params.yaml")


def run(args: argparse.Namespace) -> None:
    if args.stage == "check":
        check_study(Study.require())
    else:
        run_stage(Study.require(), args.stage, args.subject)
