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
    """Hold the lock at `path`. Any user may take it next, as `sudo` often follows a plain run."""
    lock = FileLock(path, timeout=0, mode=0o666)
    try:
        lock.acquire()
    except Timeout:
        raise OpjouleError(f"{if_busy} Wait for that one to finish, or stop it.") from None
    except PermissionError:
        raise OpjouleError(
            f"You may not take the lock {path}. If no other opjoule command is running, delete "
            "it as its owner, and check that you may write to its folder."
        ) from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def writing_campaign(folder: Path) -> Iterator[None]:
    """The lock lies in the folder itself, so it holds across users, shells and containers."""
    folder.mkdir(parents=True, exist_ok=True)
    sync_folder(folder.parent)
    with held(folder / LOCK, f"{folder} is busy: another opjoule command is measuring into it."):
        yield
    # The campaign is now finished, so whoever takes the old lock or a new one writes nothing.
    with suppress(OSError):
        (folder / LOCK).unlink()
