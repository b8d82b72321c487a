"""Bring a study that `opjoule init` made up to this version, keeping your edits and checkpoints.

params.yaml, your own files and your campaigns are never changed. Where you and the release changed
the same lines, the file holds both between markers: settle them, and run this again.

Example:
  opjoule upgrade && dvc repro
"""

import argparse
import os


def configure(parser: argparse.ArgumentParser) -> None:
    """It takes no arguments."""


def run(args: argparse.Namespace) -> None:
    from opjoule import __version__
    from opjoule.common.errors import OpjouleError
    from opjoule.study.layout import Study
    from opjoule.study.merging import Fate
    from opjoule.study.upgrade import upgrade_study

    done = upgrade_study(study := Study.require())
    names = {fate: [step.name for step in done.steps if step.fate is fate] for fate in Fate}
    if replaced := names[Fate.REPLACED]:
        print(f"Files brought up to date: {len(replaced)}")
    for name in names[Fate.KEPT]:
        print(f"Kept as you have it: {name}")
    for name in names[Fate.MERGED]:
        print(f"Merged with your edits: {name}")
    if names[Fate.MERGED] or names[Fate.CONFLICT]:
        print(f"Your files from before the merge are in {os.path.relpath(done.originals)}")
    if done.carried is not None:
        print(f"Checkpoints carried over: {len(done.carried)}")
    if done.conflicts:
        files = "".join(f"\n  {name}" for name in done.conflicts)
        raise OpjouleError(
            f"You and the release changed the same lines of:{files}\nEach holds both versions, "
            "between <<<<<<< and >>>>>>>. Keep what you want and delete the markers. Then run "
            "`opjoule upgrade` again, before `dvc repro`."
        )
    if done.steps or done.carried is not None:
        # Its own .venv may lack packages that the release needs, which make installs.
        runner = "make" if (study.root / ".venv").exists() else "dvc"
        print(
            f"The study is at opjoule {__version__}. Next: `{runner} repro`, and commit all files."
        )
    else:
        print(f"The study is already at opjoule {__version__}.")
