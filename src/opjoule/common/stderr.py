"""Catching what native code prints, which does not go through `sys.stderr`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


@contextmanager
def stderr_sent_to(file: IO[bytes]) -> Iterator[None]:
    shown = os.dup(2)
    try:
        os.dup2(file.fileno(), 2)
        yield
    finally:
        os.dup2(shown, 2)
        os.close(shown)


@contextmanager
def stderr_hidden() -> Iterator[None]:
    with Path(os.devnull).open("wb") as nowhere, stderr_sent_to(nowhere):
        yield
