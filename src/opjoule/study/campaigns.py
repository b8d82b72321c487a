"""A study's campaigns: where they lie, and how they are copied without ever being lost."""

import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

from opjoule.common.files import sync_folder, write_bytes
from opjoule.records.campaign import (
    TOP_UPS,
    Campaign,
    find_campaigns,
    open_campaigns,
    readable_campaigns,
)
from opjoule.records.untrusted import refuse_links
from opjoule.study.layout import Study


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
        edited = git("diff", "--name-only", "HEAD", "--", ".", ":!dvc.lock", ":!reports")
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
    """`target` appears whole or not at all. Locks, half-written files and top-ups stay behind."""
    refuse_links(source)
    study.work.mkdir(exist_ok=True)
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=study.work) as scratch:
        copy = Path(scratch, "copy")
        hidden = shutil.ignore_patterns(".*", TOP_UPS)
        shutil.copytree(source, copy, ignore=hidden, copy_function=_copy_to_disk)
        shutil.move(copy, target)
    sync_folder(target.parent)


def _copy_to_disk(source: str, target: str) -> None:
    write_bytes(Path(target), Path(source).read_bytes())


def retire(study: Study, folder: Path) -> None:
    """Remove a stage's copy, after making sure that the campaign is among the local ones."""
    for path in find_campaigns(folder):
        opened = readable_campaigns([path])  # a damaged one may hold sound trials too
        name = opened[0].id if opened else f"damaged-{secrets.token_hex(3)}"
        if not (local := study.local_campaigns / name).exists():
            copy_campaign(study, path, local)
    if folder.exists():
        shutil.rmtree(folder)
