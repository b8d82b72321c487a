"""Fetches an archive: resumed after a break, verified, and given its name only when whole."""

import functools
import hashlib
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path

import requests
from tenacity import (
    RetryCallState,
    Retrying,
    retry_if_exception_type,
    stop_after_attempt,
    wait_chain,
    wait_fixed,
)

from opjoule import __version__
from opjoule.common.errors import OpjouleError
from opjoule.common.progress import Progress
from opjoule.datasets.archives import starts_like_archive
from opjoule.datasets.formats import Download

logger = logging.getLogger(__name__)

RETRY_WAITS_S = (1.0, 5.0, 15.0, 60.0)
TIMEOUT_S = 60.0
_CHUNK_BYTES = 2**16
_PROBE_BYTES = 512  # enough to recognise a tar archive
# Zenodo refuses the User-Agent that requests sends by default.
_HEADERS = {"User-Agent": f"opjoule/{__version__}", "Accept-Encoding": "identity"}
_WORTH_RETRYING = (408, 429, 500, 502, 503, 504)
_BY_HAND = "fetch the file another way and give its path as the task's `source`"


class _Interrupted(Exception):
    """A fault that may pass."""


def matches(download: Download, path: Path) -> bool:
    if not path.is_file() or path.stat().st_size != download.bytes:
        return False
    return _digest(download, path) == download.checksum[1]


def bytes_to_fetch(download: Download, work: Path) -> int:
    return max(download.bytes - max(map(_size, stored_paths(download, work))), 0)


def fetch(download: Download, work: Path) -> Path:
    """Start or continue the download under `work`, and return the verified archive."""
    finished, partial = stored_paths(download, work)
    finished.parent.mkdir(parents=True, exist_ok=True)
    logger.info(f"Downloading {download.url} ({download.bytes:,} bytes)")
    while (held_bytes := _size(partial)) < download.bytes:
        attempt = functools.partial(_transfer, download, partial, held_bytes)
        _retried(download, attempt, RETRY_WAITS_S)
    algorithm, expected = download.checksum
    if (digest := _digest(download, partial)) != expected:
        partial.unlink()
        raise OpjouleError(
            f"{download.url} arrived with the {algorithm} checksum {digest}, not {expected}, and "
            f"was discarded. Run again; if that fails too, {_BY_HAND}."
        )
    return partial.replace(finished)


def probe_all(pending: Sequence[Download]) -> None:
    """Ask for the start of each archive, so that the last one cannot fail hours after the first."""
    if len(pending) < 2:  # a lone download shows its faults as soon
        return
    logger.info(f"Trying {len(pending)} addresses before downloading")
    faults = ""
    for download in pending:
        try:
            _retried(download, functools.partial(_probe, download), RETRY_WAITS_S[:2])
        except OpjouleError as error:
            faults += f"\n  {error}"
    if faults:
        raise OpjouleError(f"No download was started, since not every address works:{faults}")


def _probe(download: Download) -> None:
    """A GET, since some servers refuse a HEAD, and a login page only shows in the body."""
    with _requesting(download, f"0-{_PROBE_BYTES - 1}") as reply:
        _require_archive(download, next(reply.iter_content(_PROBE_BYTES), b""))
        ranged = reply.status_code == HTTPStatus.PARTIAL_CONTENT
        header = reply.headers.get("Content-Range" if ranged else "Content-Length", "")
    size = header.rpartition("/")[2]
    if size.isdecimal() and int(size) != download.bytes:
        raise _other_file(download, f"{int(size):,}")


def _retried(download: Download, attempt: Callable[[], None], waits_s: Sequence[float]) -> None:
    def announce(state: RetryCallState) -> None:
        assert state.outcome
        wait_s = waits_s[state.attempt_number - 1]
        logger.warning(f"{download.name}: {state.outcome.exception()}; retrying in {wait_s:g} s")

    retrying = Retrying(
        retry=retry_if_exception_type(_Interrupted),
        stop=stop_after_attempt(len(waits_s) + 1),
        wait=wait_chain(*map(wait_fixed, waits_s)),
        before_sleep=announce,
        reraise=True,
    )
    try:
        retrying(attempt)
    except _Interrupted as fault:
        raise OpjouleError(
            f"Cannot download {download.url}: {fault}, after {len(waits_s) + 1} attempts. Run "
            f"again later, which continues from what has arrived, or {_BY_HAND}."
        ) from fault


def stored_paths(download: Download, work: Path) -> tuple[Path, Path]:
    """The finished and the partial file, by checksum, so that a mirror can continue either."""
    folder = work / "downloads" / download.checksum[1][:16]
    return folder / download.name, folder / f"{download.name}.partial"


def _size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0


def _digest(download: Download, path: Path) -> str:
    logger.info(f"Verifying {download.name}")
    with path.open("rb") as file:
        return hashlib.file_digest(file, download.checksum[0]).hexdigest()


def _transfer(download: Download, partial: Path, farthest_bytes: int) -> None:
    """An attempt that breaks off counts as a failure only if it got no farther than the last."""
    held_bytes = _size(partial)
    try:
        with _requesting(download, f"{held_bytes}-" if held_bytes else None) as reply:
            resumed = reply.status_code == HTTPStatus.PARTIAL_CONTENT
            _receive(download, reply, partial, held_bytes if resumed else 0)
        if _size(partial) < download.bytes:
            raise _Interrupted("the connection dropped")
    except _Interrupted:
        if _size(partial) <= farthest_bytes:
            raise


@contextmanager
def _requesting(download: Download, byte_range: str | None) -> Iterator[requests.Response]:
    headers = _HEADERS | ({"Range": f"bytes={byte_range}"} if byte_range else {})
    try:
        with requests.get(download.url, headers=headers, stream=True, timeout=TIMEOUT_S) as reply:
            # Some servers label a .tar.gz as gzip-encoded, and its checksum is of the packed bytes.
            reply.raw.headers.pop("Content-Encoding", None)
            _check_status(download, reply)
            yield reply
    except requests.exceptions.SSLError as error:
        raise _Interrupted("no secure connection; check the clock and certificates") from error
    except requests.exceptions.ChunkedEncodingError as error:
        raise _Interrupted("the connection dropped") from error
    except (requests.ConnectionError, requests.Timeout) as error:
        raise _Interrupted("the server does not answer") from error
    except requests.RequestException as error:
        raise OpjouleError(
            f"Cannot download {download.url} ({error}). Check the address, or {_BY_HAND}."
        ) from error


def _check_status(download: Download, reply: requests.Response) -> None:
    answer = f"the server answers {reply.status_code} {reply.reason}"
    if reply.status_code in _WORTH_RETRYING:
        raise _Interrupted(answer)
    if not reply.ok:
        raise OpjouleError(
            f"Cannot download {download.url}: {answer}. Check the address, or {_BY_HAND}."
        )


def _receive(download: Download, reply: requests.Response, partial: Path, start: int) -> None:
    chunks = reply.iter_content(_CHUNK_BYTES)
    if not (chunk := next(chunks, b"")):
        raise _Interrupted("the server sends an empty reply")
    # Both checks come before the file is opened, so that a wrong reply costs no earlier bytes.
    if not start:
        _require_archive(download, chunk)
    length = reply.headers.get("Content-Length", "")
    if length.isdecimal() and start + int(length) != download.bytes:
        raise _other_file(download, f"{start + int(length):,}")
    progress = Progress(f"{download.name} (MB)", download.bytes // 10**6, start // 10**6)
    with partial.open("ab" if start else "wb") as file:
        while chunk:
            if file.tell() + len(chunk) > download.bytes:
                raise _other_file(download, "more")
            file.write(chunk)
            progress.advance(steps=file.tell() // 10**6 - progress.done)
            chunk = next(chunks, b"")


def _require_archive(download: Download, head: bytes) -> None:
    if not starts_like_archive(head):
        raise OpjouleError(
            f"{download.url} gave an error or login page in place of the archive: it starts with "
            f"{head[:16]!r}. Open the address in a browser, then run again, or {_BY_HAND}."
        )


def _other_file(download: Download, offered: str) -> OpjouleError:
    return OpjouleError(
        f"{download.url} should have {download.bytes:,} bytes, and the server offers {offered}: "
        f"it is another file or an error message. Check the address, or {_BY_HAND}."
    )
