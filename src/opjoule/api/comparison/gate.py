"""The CI gate. It fails closed: a row passes only if it is known to fit and to keep every limit.

It judges the figures and not their intervals. A failure is `certain` where the whole interval
agrees, and only such a failure rules a model out of the choice.
"""

from collections.abc import Iterator
from dataclasses import astuple, dataclass
from math import inf

from opjoule.api.comparison.rows import Row
from opjoule.common.errors import OpjouleError
from opjoule.common.notices import Notice
from opjoule.common.text import joined
from opjoule.common.units import OUTCOME_NAMES, si_text
from opjoule.costs.prediction import LATENCY

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Limits:
    max_increase: float | None = None
    deadline_ms: float | None = None
    ram_bytes: int | None = None
    flash_bytes: int | None = None
    min_accuracy: float | None = None

    def __post_init__(self) -> None:
        for flag, value, least, most, example in (
            ("--max-increase", self.max_increase, -1, inf, "a share, as in 0.05 or 5%"),
            ("--deadline-ms", self.deadline_ms, 0, inf, "milliseconds above zero"),
            ("--ram-bytes", self.ram_bytes, 0, inf, "bytes above zero"),
            ("--flash-bytes", self.flash_bytes, 0, inf, "bytes above zero"),
            ("--min-accuracy", self.min_accuracy, -_ROUNDING, 1 + _ROUNDING, "0.9 or 90%"),
        ):
            if value is not None and not least < value < most:
                raise OpjouleError(f"{flag} is {value:g}. Give it as {example}.")

    def in_words(self) -> list[str]:
        forms = (
            "{:+.1%} against the baseline",
            "{:g} ms",
            "{:,} bytes of RAM",
            "{:,} bytes of flash",
            "{:.1%} accuracy",
        )
        pairs = zip(forms, astuple(self), strict=True)
        return [form.format(value) for form, value in pairs if value is not None]


def failures(row: Row, baseline: Row | None, limits: Limits) -> Iterator[Notice]:
    """Each reads on from the row's name. `check_fit` has already applied the memory's limits."""
    # A bare core, or the user's own rig, has no memory to exceed until a budget gives it one.
    if doubts := [each for each in row.obstacles if each.code != "unknown_memory"]:
        verdict = "does not fit" if row.fits is False else "may not fit"
        code = "does_not_fit" if row.fits is False else "unjudged_fit"
        yield Notice(code, f"{verdict}. {' '.join(doubts)}".rstrip("."), certain=row.fits is False)
    if limits.max_increase is not None and baseline is not None:
        yield from _increase(row, baseline, limits.max_increase)
    if limits.deadline_ms is not None:
        yield from _deadline(row, limits.deadline_ms / 1e3)
    if limits.min_accuracy is not None:
        yield from _accuracy(row, limits.min_accuracy)


def _increase(row: Row, baseline: Row, limit: float) -> Iterator[Notice]:
    if gap := _gap(row, row.ratio_of):
        yield _unjudged(f"it has {gap}")
    elif gap := _gap(baseline, row.ratio_of):
        yield _unjudged(f"the baseline has {gap}")
    elif row.increase is not None and row.increase > limit + _ROUNDING:
        yield Notice(
            "over_increase",
            f"takes {row.increase:+.1%} {OUTCOME_NAMES[row.ratio_of or '']} against "
            f"{baseline.name}, and the limit is {limit:+.1%}",
            certain=(row.ratio_interval or [0])[0] > 1 + limit,
        )


def _deadline(row: Row, deadline_s: float) -> Iterator[Notice]:
    if row.latency_s is not None and row.latency_s > deadline_s * (1 + _ROUNDING):
        yield Notice(
            "over_deadline",
            f"takes {si_text(row.latency_s, 's')}, and the deadline is {si_text(deadline_s, 's')}",
            certain=row.least(LATENCY) > deadline_s,
        )
    elif gap := _gap(row, LATENCY):
        yield _unjudged(f"it has {gap}")


def _accuracy(row: Row, least: float) -> Iterator[Notice]:
    if row.accuracy is None:
        yield _unjudged("no accuracy is given for it")
    elif row.accuracy < least - _ROUNDING:
        sentence = f"is {row.accuracy:.1%} accurate, and the least allowed is {least:.1%}"
        yield Notice("under_accuracy", sentence, certain=True)


def _gap(row: Row, outcome: str | None) -> str | None:
    """What keeps a row's figure from standing for its whole cost."""
    if row.figure(outcome) is None:
        return f"no known {OUTCOME_NAMES[outcome]}" if outcome else "no figure to compare"
    if not row.incomplete:
        return None
    if row.uncounted_ops:
        return f"uncounted work in {joined(row.uncounted_ops)}"
    if any(each.code == "unmeasured_precision" for each in row.warnings):
        return f"{row.precision} arithmetic, which has no price on {row.board}"
    return f"work that has no price on {row.board}"


def _unjudged(cause: str) -> Notice:
    return Notice("unjudged", f"cannot be judged, since {cause}", certain=False)
