"""A study's campaigns: where they lie, and how they are copied and shared without being lost.

Every campaign that was measured or shared here is in measurements/local/, which neither DVC nor
`git clean -fdx` touches. Those in artifacts/campaigns/ and measurements/shared/ are DVC's copies.
"""

import logging
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

from opjoule.common.errors import OpjouleError
from opjoule.common.files import sync_folder, write_bytes
from opjoule.records.campaign import (
    TOP_UPS,
    Campaign,
    find_campaigns,
    open_campaign,
    open_campaigns,
    readable_campaigns,
)
from opjoule.records.freeze import MANIFEST, open_freeze
from opjoule.records.untrusted import refuse_links
from opjoule.study.layout import Study

logger = logging.getLogger(__name__)

_SHARED_IDS = ".shared"  # among the local campaigns, a folder with an empty file for each


def local_folder(study: Study) -> Path:
    """measurements/local/, made an empty Git repository, since `git clean` leaves those alone."""
    folder = study.local_campaigns
    folder.mkdir(parents=True, exist_ok=True)
    if (study.home / ".git").exists() and not (folder / ".git/HEAD").exists():
        for name in ("objects", "refs"):
            (folder / ".git" / name).mkdir(parents=True, exist_ok=True)
        write_bytes(folder / ".git/HEAD", b"ref: refs/heads/main\n")
    return folder


def study_campaigns(study: Study) -> list[Campaign]:
    """What the analysis takes: the pipeline's own campaigns and the shared ones."""
    return campaigns_in([study.stage_campaigns, study.shared_campaigns])


def campaigns_in(folders: Iterable[Path]) -> list[Campaign]:
    """Each campaign once, however many copies of it the folders hold."""
    return open_campaigns(folders).campaigns


def git_commit(study: Study) -> str | None:
    """With -dirty if the study is edited. None without Git, or before the first commit."""

    def git(*words: str) -> bytes:
        return subprocess.check_output(["git", *words], cwd=study.root, stderr=subprocess.DEVNULL)

    try:
        commit = git("rev-parse", "--verify", "HEAD").decode().strip()
        # A run rewrites these itself, so they are no edit.
        results = (":!dvc.lock", ":!data.dvc", ":!reports")
        edited = git("diff", "--name-only", "HEAD", "--", ".", *results)
    except (OSError, subprocess.CalledProcessError):
        return None
    return f"{commit}-dirty" if edited else commit


def unshared_campaigns(study: Study) -> list[Campaign]:
    """The finished local campaigns of which DVC has no copy, oldest first."""
    local, *kept = (
        readable_campaigns(find_campaigns(folder), quiet=True)
        for folder in (study.local_campaigns, study.stage_campaigns, study.shared_campaigns)
    )
    copies = {campaign.id for campaigns in kept for campaign in campaigns}
    unshared = (each for each in local if each.finished and each.id not in copies)
    return sorted(unshared, key=lambda each: each.order_key)


def copy_campaign(study: Study, source: Path, target: Path) -> None:
    """Replace `target` with a whole copy. Locks, half-written files and top-ups stay behind."""
    refuse_links(source)
    study.work.mkdir(exist_ok=True)
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=study.work) as scratch:
        copy = Path(scratch, "copy")
        hidden = shutil.ignore_patterns(".*", TOP_UPS)
        shutil.copytree(source, copy, ignore=hidden, copy_function=_copy_to_disk)
        if target.exists():
            shutil.move(target, Path(scratch, "replaced"))
        shutil.move(copy, target)
    sync_folder(target.parent)


def _copy_to_disk(source: str, target: str) -> None:
    write_bytes(Path(target), Path(source).read_bytes())


def retire(study: Study, folder: Path) -> None:
    """Remove a stage's copy, after making sure that the campaign is among the local ones."""
    for path in find_campaigns(folder):
        opened = readable_campaigns([path])  # a damaged one may hold sound trials too
        name = opened[0].id if opened else f"damaged-{secrets.token_hex(3)}"
        if not (local := local_folder(study) / name).exists():
            copy_campaign(study, path, local)
    if folder.exists():
        shutil.rmtree(folder)


def share_campaign(study: Study, folder: Path) -> Path:
    """Copy a campaign among the shared ones, over any earlier copy, and return its DVC pointer."""
    campaign = open_campaign(folder).read_whole()
    _require_shareable(study, campaign)
    target = study.shared_campaigns / campaign.id
    if _soundness(target) > (soundness := _soundness(folder)):
        raise OpjouleError(
            f"{folder} has lost trials or traces that its shared copy in {target} still has, so "
            "that copy stays. Mend this one from it."
        )
    for damage in campaign.damage:
        logger.warning(f"{damage} Its sound trials are shared. If you mend it, share it again.")
    local = local_folder(study) / campaign.id
    if _soundness(local) < soundness:
        copy_campaign(study, folder, local)
    write_bytes(study.local_campaigns / _SHARED_IDS / campaign.id, b"")
    copy_campaign(study, folder, target)
    add = [sys.executable, "-m", "dvc", "add", "--quiet", str(target)]
    if subprocess.run(add, cwd=study.root, check=False).returncode:
        raise OpjouleError(
            f"`dvc add` failed. {folder} is untouched, so share it again once mended."
        )
    return target.with_name(f"{target.name}.dvc")


def lost_shares(study: Study) -> list[Path]:
    """The local campaigns that were shared from here, and whose shared copies are gone."""
    names = {path.name for path in study.local_campaigns.glob(f"{_SHARED_IDS}/[!.]*")}
    names |= {path.stem for path in study.shared_campaigns.glob("*.dvc")}
    gone = (name for name in sorted(names) if not (study.shared_campaigns / name).exists())
    return [folder for name in gone if (folder := study.local_campaigns / name).is_dir()]


def _require_shareable(study: Study, campaign: Campaign) -> None:
    folder, manifest = campaign.folder, campaign.manifest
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
        logger.warning(
            f"{campaign.id} is from another freeze, {manifest.freeze_id}. The analysis takes only "
            "its trials whose artifact and bank are unchanged, and names the rest."
        )


def _soundness(folder: Path) -> tuple[int, int]:
    """Ranks the copies of one campaign, by their trials and then by their traces."""
    try:
        copy = open_campaign(folder).read_whole()
    except OpjouleError:  # also where there is no copy
        return -1, 0
    return len(copy.trials) + len(copy.shams), -len(copy.lost_traces)
