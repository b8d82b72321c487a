"""Progress for the log, and the command line's own words, which go to standard error."""

import io
import logging
import sys

logger = logging.getLogger(__name__)

_LINE_EVERY_S = 10.0
_LINE = "{desc}: {n:,}/{total:,}, {remaining} left{postfix}"


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def warn(message: str) -> None:
    say(f"warning: {message}")


class _Log(io.StringIO):
    """Takes each of tqdm's redrawings as a line of the log, which reads the same in a file."""

    def write(self, text: str) -> int:
        if line := text.strip():
            logger.info(line)
        return len(text)


class Progress:
    """Work done and time left. Work that ends within the first interval says nothing."""

    def __init__(self, label: str, total: int, done: int = 0) -> None:
        from tqdm import tqdm  # `profile` and `predict` show no progress, and start without it

        self.done = done
        self._bar = tqdm(
            desc=label,
            total=total,
            initial=done,
            file=_Log(),
            bar_format=_LINE,
            delay=_LINE_EVERY_S,
            mininterval=_LINE_EVERY_S,
            miniters=1,
            position=0,
            leave=False,
        )

    def advance(self, note: str = "", steps: int = 1) -> None:
        self.done += steps
        self._bar.set_postfix_str(note, refresh=False)
        self._bar.update(steps)
