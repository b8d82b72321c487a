"""Handing a finished campaign to DVC."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from opjoule.common.errors import OpjouleError
from opjoule.common.progress import warn
from opjoule.records.campaign import open_campaign
from opjoule.records.freeze import MANIFEST, open_freeze
from opjoule.study.campaigns import copy_campaign
from opjoule.study.layout import Study


def share_campaign(study: Study, folder: Path) -> Path:
    """Copy the campaign among the shared ones, and return its DVC pointer."""
    campaign = open_campaign(folder)
    manifest = campaign.manifest
    if not campaign.finished:
        raise OpjouleError(
            f"{folder} is not finished. Resume it with `opjoule measure --rig {manifest.rig}`."
        )
    if manifest.freeze_id is None:
        raise OpjouleError(
            f"{folder} measured files of your own, not a freeze, so the study cannot use it. "
            "Give it to `opjoule analyze` or `opjoule predict` directly."
        )
    if not find_spec("dvc"):
        raise OpjouleError('Sharing needs DVC. Install it with `pip install ".[board]"`.')
    if (study.freeze / MANIFEST).exists() and open_freeze(study.freeze).id != manifest.freeze_id:
        warn(
            f"{campaign.id} is from another freeze, {manifest.freeze_id}. The analysis takes only "
            "its trials whose artifact and bank are unchanged, and names the rest."
        )

    target = study.shared_campaigns / campaign.id
    if not target.exists():
        copy_campaign(study, folder, target)
    add = [sys.executable, "-m", "dvc", "add", "--quiet", str(target)]
    if subprocess.run(add, cwd=study.root, check=False).returncode:
        raise OpjouleError(
            f"`dvc add` failed. {folder} is untouched, so share it again once mended."
        )
    return target.with_name(f"{target.name}.dvc")
