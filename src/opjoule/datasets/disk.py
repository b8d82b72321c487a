"""Sharing a disk: waiting for another run, and saying when room or permission is lacking."""

import errno
import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from tqdm import tqdm

from opjoule.common.errors import OpjouleError

logger = logging.getLogger(__name__)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    lock = FileLock(path)
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        logger.info(f"Waiting for another run to release {path}")
        held = lock.acquire()
    with held:
        yield


def require_space(folder: Path, needed_bytes: int, purpose: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if needed_bytes > (free_bytes := shutil.disk_usage(folder).free):
        needed, free = (tqdm.format_sizeof(size, "B") for size in (needed_bytes, free_bytes))
        raise OpjouleError(
            f"{purpose} needs {needed}, and the disk of {folder} has {free} free. "
            "Make room and run again."
        )


@contextmanager
def reporting_disk_faults(purpose: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            advice = "the disk is full. Make room and run again; finished files are kept"
        else:
            advice = f"{error}. Check the path, its permissions and the disk, then run again"
        raise OpjouleError(f"{purpose} stopped: {advice}.") from error
