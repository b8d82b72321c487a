"""Start a study in a new or empty folder, with its own copy of the source and the pipeline.

Example:
  opjoule init my-study
"""

import argparse
import shlex
from pathlib import Path


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="where the study goes")


def run(args: argparse.Namespace) -> None:
    from opjoule.study.init import missing_packages, start_study

    start_study(args.folder)
    print(f"Started a study. Next:\n  cd {shlex.quote(str(args.folder))}")
    if missing := missing_packages():
        print(f"  make repro  # installs into .venv, as this environment has no {missing[0]}")
    else:
        print("  .bin/dvc repro  # or plain `dvc repro` in an activated environment")
