"""From the pulses of a marker or of the power, to windows of like work and the idle between."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from opjoule.common.arrays import Floats
from opjoule.common.errors import OpjouleError
from opjoule.common.notices import Notice
from opjoule.common.units import si_text
from opjoule.traces.export import ActiveWindow
from opjoule.traces.trace import Edges, Flags, Indices, Trace, runs_of

_SMALL = 0.2  # of the usual pulse
_ALIKE, _UNLIKE = 1.2, 20.0  # the longest over the shortest
_OTHER_KIND, _NEAR_KIND = 0.5, 0.1  # gaps in length or in height that part two kinds of burst
_MAJORITY = 2  # times as many as all other kinds
_WHOLE = 0.98  # of the usual length
_SLACK_SHARE, _SLACK_SAMPLES = 0.02, 2
_NAMED = 5


def marked_pulses(trace: Trace, high: Flags, marker: str) -> list[Edges]:
    if high.all() or not high.any():
        raise OpjouleError(
            f"--marker {marker} is {'always' if high.all() else 'never'} on. Check the pin and "
            "its wire, or give the value that marks the work, as in --marker state=run."
        )
    return trace.edges(*runs_of(high))


def windows_of(
    trace: Trace, pulses: Sequence[Edges], inferences: int | None, heights_w: Floats | None = None
) -> tuple[list[ActiveWindow], list[Notice]]:
    """A window for each pulse, with a count only if it is one of the runs of the model.

    A marker's pulses are judged by their lengths, and bursts also by `heights_w` above idle.
    """
    starts_s, ends_s = np.transpose(pulses)
    lengths_s = ends_s - starts_s
    sizes = lengths_s if heights_w is None else lengths_s * heights_w
    whole = (trace.start_s < starts_s) & (ends_s < trace.end_s)
    counted, warnings = np.zeros(len(pulses), bool), []
    if whole.any():
        # The pulse that stands for most of the work, however many small ones there are.
        ordered = np.flatnonzero(whole)[np.argsort(sizes[whole])]
        usual = ordered[np.searchsorted(sizes[ordered].cumsum(), sizes[ordered].sum() / 2)]
        usual_s = lengths_s[usual]
        whole |= (lengths_s >= _WHOLE * usual_s) & (lengths_s <= _ALIKE * usual_s)
        small = whole & (sizes < _SMALL * sizes[usual])
        small &= sizes[small].sum() <= _SMALL * sizes[whole].sum()
        counted, batched = whole & ~small, (inferences or 1) > 1
        if _come_first(counted, small) and small.sum() >= 3 * counted.sum() and not batched:
            counted, small = whole.copy(), small & False  # that may be a start-up: let them vote
        if heights_w is not None:
            counted[counted] = _commonest_kind(lengths_s[counted], heights_w[counted], trace.step_s)
        others = whole & ~counted & ~small
        if doubt := _doubt(pulses, counted, small, others, batched):
            counted[:] = False
            sentence = (
                f"{doubt}, so opjoule cannot tell which hold the inferences. No median is given."
            )
            warnings.append(Notice("no_median", f"{sentence} Look at --plot, then give --window."))
        else:
            warnings = _remarks(lengths_s[counted], small.sum(), others.sum(), trace.step_s)
    if (inferences or 1) > 1 and inferences == len(pulses):
        sentence = "--inferences is the count in each window. If each is one, pass --inferences 1."
        warnings.append(Notice("count_of_windows", sentence))
    elif (inferences or 1) > 1 and heights_w is not None:
        sentence = (
            "Power alone cannot tell warm-up runs from timed ones. Count both in --inferences."
        )
        warnings.append(Notice("warm_up", sentence))
    cut = "The trace starts or ends within it."
    return [
        ActiveWindow(*pulse, inferences if counts else None, None if is_whole else cut)
        for pulse, counts, is_whole in zip(pulses, counted, whole, strict=True)
    ], warnings


def _come_first(pulses: Flags, others: Flags) -> bool:
    return bool(others.any() and not pulses[others.argmax() :].any())


def _commonest_kind(lengths_s: Floats, heights_w: Floats, step_s: float) -> Flags:
    kinds = _kinds(lengths_s, 2 * step_s) * len(lengths_s) + _kinds(heights_w, 0)
    numbers, counts = np.unique(kinds, return_counts=True)
    commonest: Flags = kinds == numbers[counts.argmax()]
    return commonest


def _kinds(values: Floats, slack: float) -> Indices:
    """A number for each value, which it shares with those that no gap parts it from.

    A gap is wide in itself, or is most of the range and has several values on each side.
    """
    ordered = np.sort(values)
    steps = np.diff(ordered) - slack
    gaps = steps > _OTHER_KIND * ordered[:-1]
    gaps[2:-2] |= steps[2:-2] > max(0.75 * np.ptp(ordered), _NEAR_KIND * ordered[0])
    return np.searchsorted(ordered[1:][gaps], values, side="right")


def _doubt(
    pulses: Sequence[Edges], counted: Flags, small: Flags, others: Flags, batched: bool
) -> str | None:
    """Why the counted pulses may not be the inferences, if there is a reason."""
    lengths_s = np.diff(pulses)[:, 0]
    large_s, usual_s = lengths_s[counted | others], float(np.median(lengths_s[counted]))
    lasting = f"last from {si_text(large_s.min(), 's')} to {si_text(large_s.max(), 's')}"
    if counted.sum() < _MAJORITY * others.sum():
        return f"The windows are of several lengths or heights, and {lasting}"
    if large_s.max() >= _UNLIKE * lengths_s[counted].min():
        return f"The windows {lasting}"
    # A board's start-up comes once or comes first, and may outweigh all its inferences.
    first = _come_first(counted, small)
    if (first and small.sum() >= counted.sum()) or counted.sum() == 1 < small.sum():
        return (
            f"As after a start-up, there are large windows ({counted.sum():,}, of "
            f"{si_text(usual_s, 's')}) and small ones ({small.sum():,}, of "
            f"{si_text(np.median(lengths_s[small]), 's')})"
        )
    if batched and _parts_of_one(pulses, small, usual_s):
        return "One burst falls into two parts where the others are whole, as after warm-up runs"
    return None


def _remarks(lengths_s: Floats, small: int, others: int, step_s: float) -> list[Notice]:
    warnings = []
    for code, count, how in [
        ("small_windows", small, "far smaller than"),
        ("odd_windows", others, "unlike"),
    ]:
        if count:
            sentence = (
                f"{count:,} {'window is' if count == 1 else 'windows are'} {how} the rest, and "
                "opjoule cannot tell what ran there. That counts neither as inferences nor as idle."
            )
            warnings.append(Notice(code, sentence, count=int(count)))
    if lengths_s.max() > _ALIKE * lengths_s.min() + 2 * step_s:
        sentence = (
            f"The windows last from {lengths_s.min():.4g} to {lengths_s.max():.4g} s, so opjoule "
            "cannot tell that each holds the same work. Look at --plot before you compare them."
        )
        warnings.append(Notice("uneven_windows", sentence))
    return warnings


def _parts_of_one(pulses: Sequence[Edges], short: Flags, usual_s: float) -> bool:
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
    bounded = [(trace.start_s,) * 2, *pulses, (trace.end_s,) * 2]
    rests = [(start_s, end_s) for (_, start_s), (end_s, _) in pairwise(bounded)]
    # In a brief pause between two parts of one job, a board is seldom idle.
    least_s = max(trace.step_s / 2, np.quantile(np.diff(rests), 0.75, method="lower") / 20)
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


def placement_warnings(
    trace: Trace,
    bursts: Sequence[Edges],
    windows: Mapping[int, Edges],
    idles: Sequence[Edges],
) -> list[Notice]:
    """Of windows that are mostly idle or cut a burst, and of idle windows that hold work."""
    if not bursts:
        return []
    starts_s, ends_s = np.transpose(bursts)
    # The time spent in bursts so far, at each of their edges.
    edges_s, busy_s = np.ravel(bursts), np.repeat([0, *np.cumsum(ends_s - starts_s)], 2)[1:-1]
    slack_s = _SLACK_SAMPLES * trace.step_s

    def busy_share(start_s: float, end_s: float) -> float:
        so_far_s = np.interp([start_s, end_s], edges_s, busy_s)
        return float(np.diff(so_far_s)[0] / (end_s - start_s))

    def cuts(edge_s: float) -> bool:
        at = min(np.searchsorted(ends_s, edge_s), len(bursts) - 1)
        inside_s = min(edge_s - starts_s[at], ends_s[at] - edge_s)
        return bool(inside_s > slack_s + _SLACK_SHARE * (ends_s[at] - starts_s[at]))

    shares, found = {index: busy_share(*edges) for index, edges in windows.items()}, {}
    if idle := [index for index, share in shares.items() if share < 0.5]:
        found["mostly_idle"] = (
            f"{_named(idle)} mostly idle, with bursts in {shares[idle[0]]:.0%} of the time. "
            "Latency and gross energy include the rest."
        )
    if cut := [index for index, edges in windows.items() if any(map(cuts, edges))]:
        found["cuts_burst"] = (
            f"{_named(cut)} placed so that an edge cuts a burst, and part of the work lies outside."
        )
    if busy := [
        each for each in idles if busy_share(*each) > _SLACK_SHARE + slack_s / np.ptp(each)
    ]:
        found["busy_idle"] = (
            f"The idle window {busy[0][0]:.9g} to {busy[0][1]:.9g} s holds part of a burst, so net "
            "energy reads low."
        )
    return [Notice(code, f"{sentence} Look at --plot.") for code, sentence in found.items()]


def _named(indices: Sequence[int]) -> str:
    more = f" and {len(indices) - _NAMED:,} more" if len(indices) > _NAMED else ""
    names = ", ".join(map(str, indices[:_NAMED])) + more
    return f"Window {names} is" if len(indices) == 1 else f"Windows {names} are"
