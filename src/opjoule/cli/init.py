"""Start a study in a new or empty folder: a Git repository with params.yaml, dvc.yaml and families.

Example:
  opjoule init my-study
"""

import argparse
import shlex
from pathlib import Path

from opjoule.common.manual import page


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="where the study goes")
    parser.epilog = f"The manual: {page('study')}"


def run(args: argparse.Namespace) -> None:
    from opjoule.study.init import missing_packages, start_study

    start_study(args.folder)
    print(f"Started a study, which {page('study')} explains. Next:")
    if missing := missing_packages():
        print(f"  # install opjoule[study], as this environment has no {missing[0]}")
    print(f"  cd {shlex.quote(str(args.folder))}")
    print("  .bin/dvc repro  # or plain `dvc repro` in an activated environment")
