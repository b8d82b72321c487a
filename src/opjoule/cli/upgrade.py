"""Bring a study that `opjoule init` made up to this version, keeping its checkpoints and trials.

Your families, blocks and their helpers keep running, from families/. Any other file of the program
or the pipeline that you edited is copied to set-aside/, and named.

Example:
  opjoule upgrade && dvc repro
"""

import argparse

from opjoule import __version__
from opjoule.common.manual import page


def configure(parser: argparse.ArgumentParser) -> None:
    """It takes no arguments."""


def run(args: argparse.Namespace) -> None:
    from opjoule.study.layout import Study
    from opjoule.study.upgrade import upgrade_study

    done = upgrade_study(study := Study.require())
    if not done.changed:
        print(f"The study is already at opjoule {__version__}.")
        return
    if done.families:
        print("The families are now in families/, where params.yaml finds them.")
    if "families/blocks.py" in done.families:
        print("They import your own blocks, from families/blocks.py.")
    for name, place in done.set_aside.items():
        print(f"Your edited {name} no longer runs, and is now {place}")
    if any("/bench/" in name for name in done.set_aside):
        print(f"To add a meter of your own, see {page('rigs', 'add-a-meter-target-or-board')}")
    if done.carried is not None:
        print(f"Checkpoints carried over: {done.carried}")
        if (study.root / ".venv").exists():
            print("If .venv ran the old copy of the program, delete it, also in other clones.")
    print(f"The study is at opjoule {__version__}. Next: `dvc repro`, and commit all files.")
