"""Copy finished campaigns to measurements/shared/ and add them to DVC, ready to push.

Sharing a campaign again replaces its shared copy, unless that copy is the sounder one.

Example:
  opjoule share measurements/local/pi4-20270105T190210Z-5f3a
"""

import argparse
import os
import shlex
from pathlib import Path

from opjoule.common.errors import OpjouleError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("campaigns", type=Path, nargs="*", metavar="CAMPAIGN", help="its folder")
    parser.add_argument(
        "--restore",
        action="store_true",
        help="share again the campaigns whose shared copies are gone, as after `git clean -fdx`",
    )


def run(args: argparse.Namespace) -> None:
    from opjoule.cli.measure_summary import remind_of_unshared
    from opjoule.study.campaigns import lost_shares, share_campaign
    from opjoule.study.layout import Study

    if not (args.campaigns or args.restore):
        raise OpjouleError("Name a campaign's folder in measurements/local/, or give --restore.")
    study = Study.require()
    folders = [*args.campaigns, *(lost_shares(study) if args.restore else [])]
    if pointers := shlex.join(os.path.relpath(share_campaign(study, each)) for each in folders):
        steps = f"dvc push {pointers}", f"git add {pointers}", "git commit && git push"
        print("Shared. Next:", *steps, sep="\n  ")
    else:
        print("No campaign that was shared from here lacks its shared copy.")
    remind_of_unshared()
