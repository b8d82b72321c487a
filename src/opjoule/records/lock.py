"""Locks that the system lets go of if their holder is killed."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from opjoule.common.errors import OpjouleError
from opjoule.common.files import sync_folder

LOCK = ".lock"  # in a campaign's folder


@contextmanager
def held(path: Path, if_busy: str) -> Iterator[None]:
    """Hold the lock at `path`.

    Its file is removed afterwards, since filelock refuses another user's and `sudo` often follows
    a plain `doctor`.
    """
    lock = FileLock(path, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise OpjouleError(f"{if_busy} Wait for that one to finish, or stop it.") from None
    except PermissionError:
        if not path.exists():
            raise
        raise OpjouleError(
            f"{if_busy} It is another user's. If that command was killed, delete {path}."
        ) from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows cannot, and there filelock removes it on release
            path.unlink()
        lock.release()


@contextmanager
def writing_campaign(folder: Path) -> Iterator[None]:
    """The lock lies in the folder itself, so it holds across users, shells and containers."""
    folder.mkdir(parents=True, exist_ok=True)
    sync_folder(folder.parent)
    with held(folder / LOCK, f"{folder} is busy: another opjoule command is measuring into it."):
        yield
