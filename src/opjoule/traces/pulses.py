"""From the stretches in which work ran, by a marker or by its power, to windows and idle."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from opjoule.common.errors import OpjouleError
from opjoule.traces.export import ActiveWindow
from opjoule.traces.trace import Edges, Trace

Indices = NDArray[np.intp]
_SHORT = 0.2  # of the usual length
_ALIKE, _UNLIKE = 1.2, 20.0  # the longest over the shortest
_WHOLE = 0.98  # of the usual length


def runs_of(flags: NDArray[np.bool_]) -> tuple[Indices, Indices]:
    """Where each run of true values starts, and where it has stopped."""
    changes = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return changes[::2], changes[1::2]


def edges_of(trace: Trace, starts: Indices, stops: Indices) -> list[Edges]:
    """The times that runs of samples cover."""
    starts_s = np.where(starts > 0, trace.time_s[starts - 1], trace.start_s)
    edges = zip(starts_s.tolist(), trace.time_s[stops - 1].tolist(), strict=True)
    return [(start_s, end_s) for start_s, end_s in edges if end_s > start_s]


def marked_pulses(trace: Trace, high: NDArray[np.bool_], marker: str) -> list[Edges]:
    if high.all() or not high.any():
        raise OpjouleError(
            f"--marker {marker} is {'always' if high.all() else 'never'} on. Check the pin and "
            "its wire, or give the value that marks the work, as in --marker state=run."
        )
    return edges_of(trace, *runs_of(high))


def windows_of(
    trace: Trace, pulses: Sequence[Edges], inferences: int | None
) -> tuple[list[ActiveWindow], list[str]]:
    """A window for each pulse, and warnings where they do not look like runs of one model."""
    lengths_s = np.diff(pulses)[:, 0]
    inside = np.array(
        [trace.start_s < start_s and end_s < trace.end_s for start_s, end_s in pulses]
    )
    ordered_s = np.sort(lengths_s[inside])
    # The length that holds most of the time, however many short pulses there are.
    half = np.searchsorted(ordered_s.cumsum(), ordered_s.sum() / 2)
    usual_s = ordered_s[half] if inside.any() else np.inf
    whole = inside | ((lengths_s >= _WHOLE * usual_s) & (lengths_s <= _ALIKE * usual_s))
    counted, warnings = whole.copy(), []
    if whole.any():
        short = whole & (lengths_s < _SHORT * usual_s)
        rest_s = lengths_s[whole & ~short]
        step_s = 2 * (trace.end_s - trace.start_s) / len(trace.time_s)
        alike = rest_s.max() <= _ALIKE * rest_s.min() + step_s
        if not alike or lengths_s[short].sum() > _SHORT * lengths_s[whole].sum():
            least_s, most_s = lengths_s[whole].min(), lengths_s[whole].max()
            counted &= most_s < _UNLIKE * least_s
            warnings.append(
                f"The windows last from {least_s:.4g} to {most_s:.4g} s, so opjoule cannot tell "
                "that each holds the same work. Look at --plot"
                + (" before you compare them." if counted.any() else ". No median is given.")
            )
        elif (inferences or 1) > 1 and _parts_of_one(pulses, short, usual_s):
            counted[:] = False
            warnings.append(
                "One burst falls into two parts where the others are whole, as when warm-up runs "
                "come first, so opjoule cannot tell which part holds the counted inferences. No "
                "median is given. Look at --plot, then give --window or --marker."
            )
        elif short.any():
            counted &= ~short
            warnings.append(
                f"{short.sum():,} windows are far shorter than the rest, and opjoule cannot tell "
                "what ran in them. They count neither as inferences nor as idle."
            )
    cut = "The trace starts or ends within it."
    return [
        ActiveWindow(*pulse, inferences if counts else None, None if is_whole else cut)
        for pulse, counts, is_whole in zip(pulses, counted, whole, strict=True)
    ], warnings


def _parts_of_one(pulses: Sequence[Edges], short: NDArray[np.bool_], usual_s: float) -> bool:
    """Whether a pulse is too brief by just the short one that adjoins it."""
    slack_s = (1 - _WHOLE) * usual_s
    return any(
        short[at] != short[at + 1]
        and second[0] - first[1] < slack_s
        and abs(second[1] - first[0] - usual_s) < slack_s
        and max(first[1] - first[0], second[1] - second[0]) < usual_s - slack_s
        for at, (first, second) in enumerate(pairwise(pulses))
    )


def idles_between(trace: Trace, pulses: Sequence[Edges]) -> list[Edges]:
    """The rest of the trace, less a margin for each edge to settle and any part with a gap.

    A long rest is halved, so that each pulse is judged by the idle power that is nearest to it.
    """
    usual_s = float(np.median(np.diff(pulses)))
    step_s = (trace.end_s - trace.start_s) / len(trace.time_s)
    bounded = [(trace.start_s,) * 2, *pulses, (trace.end_s,) * 2]
    rests = [(start_s, end_s) for (_, start_s), (end_s, _) in pairwise(bounded)]
    # In a brief pause between two parts of one job, a board is seldom idle.
    least_s = max(step_s / 2, np.quantile(np.diff(rests), 0.75, method="lower") / 20)
    idles: list[Edges] = []
    for start_s, end_s in rests:
        rest_s, middle_s = end_s - start_s, (start_s + end_s) / 2
        if rest_s > least_s:
            margin_s = min(rest_s / 20, usual_s / 2)
            inner = [middle_s] if rest_s > 4 * usual_s else []
            idles += pairwise([start_s + margin_s, *inner, end_s - margin_s])
    firsts, lasts = np.searchsorted(trace.time_s, np.reshape(idles, (-1, 2)).T)
    return [
        idle
        for idle, first, last in zip(idles, firsts, lasts, strict=True)
        if np.isfinite(trace.power_w[first : last + 1].sum())
    ]
