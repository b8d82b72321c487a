"""What can go wrong in a trial without ending the campaign, and what `doctor` says of a rig."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

from opjoule.common.errors import OpjouleError


class Fault(OpjouleError):
    """Makes a trial invalid. `reason` is one word for the register, and `detail` is for people."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason, self.detail = reason, detail

    def __str__(self) -> str:
        return self.detail


class NotDeployed(Fault):
    """The target cannot run this model. In a model's first trial, it ends that model's trials."""

    def __init__(self, reason: str, detail: str, arena_bytes: int | None = None) -> None:
        super().__init__(reason, detail)
        self.arena_bytes = arena_bytes


class Finding(NamedTuple):
    """A line of `opjoule doctor`. One that is not ok says how to mend its fault."""

    level: Literal["ok", "warn", "fail"]
    topic: str
    text: str


@contextmanager
def sparing_other_models() -> Iterator[None]:
    """Around a check of one model's file, so that damage in it does not stop the campaign."""
    try:
        yield
    except Fault:
        raise
    except OpjouleError as error:
        raise NotDeployed("corrupt", str(error)) from None
