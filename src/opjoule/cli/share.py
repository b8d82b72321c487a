"""Copy a finished campaign to measurements/shared/ and add it to DVC, ready to push.

Example:
  opjoule share measurements/local/pi4-20270105T190210Z-5f3a
"""

import argparse
import os
import shlex
from pathlib import Path


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("campaigns", type=Path, nargs="+", metavar="CAMPAIGN", help="its folder")


def run(args: argparse.Namespace) -> None:
    from opjoule.cli.measure_summary import remind_of_unshared
    from opjoule.study.layout import Study
    from opjoule.study.share import share_campaign

    study = Study.require()
    pointers = shlex.join(os.path.relpath(share_campaign(study, each)) for each in args.campaigns)
    print(f"Shared. Next:\n  dvc push {pointers}\n  git add {pointers}\n  git commit && git push")
    remind_of_unshared()
