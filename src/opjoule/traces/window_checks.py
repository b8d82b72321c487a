"""Whether windows lie where a trace's own shape and columns say that they should."""

from collections.abc import Mapping, Sequence

import numpy as np

from opjoule.common.errors import OpjouleError
from opjoule.common.options import how_to_split
from opjoule.common.units import si_text
from opjoule.traces.bursts import find_bursts
from opjoule.traces.export import Split
from opjoule.traces.trace import Edges, Trace

_QUICK_BLOCKS = 1 << 16  # every trace pays for this search, so it is coarser than that of --auto
_SLACK_SHARE, _SLACK_SAMPLES = 0.02, 2
_NAMED = 5


def burst_warnings(
    trace: Trace, windows: Mapping[int, Edges], idles: Sequence[Edges], marked: bool
) -> list[str]:
    """Of windows that are mostly idle or cut a burst, and of idle windows that hold work."""
    bursts = find_bursts(trace, _QUICK_BLOCKS) if windows or idles else []
    if not bursts:
        return []
    starts_s, ends_s = np.transpose(bursts)
    # The time spent in bursts so far, at each of their edges.
    edges_s, busy_s = np.ravel(bursts), np.repeat([0, *np.cumsum(ends_s - starts_s)], 2)[1:-1]
    slack_s = _SLACK_SAMPLES * (trace.end_s - trace.start_s) / len(trace.time_s)

    def busy_share(start_s: float, end_s: float) -> float:
        so_far_s = np.interp([start_s, end_s], edges_s, busy_s)
        return float(np.diff(so_far_s)[0] / (end_s - start_s))

    def cuts(edge_s: float) -> bool:
        at = min(np.searchsorted(ends_s, edge_s), len(bursts) - 1)
        inside_s = min(edge_s - starts_s[at], ends_s[at] - edge_s)
        return bool(inside_s > slack_s + _SLACK_SHARE * (ends_s[at] - starts_s[at]))

    shares = {index: busy_share(*edges) for index, edges in windows.items()}
    advice = "Look at --plot." if marked else "Look at --plot, or let --auto find the bursts."
    warnings = []
    if idle := [index for index, share in shares.items() if share < 0.5]:
        warnings.append(
            f"{_named(idle)} mostly idle, with bursts in {shares[idle[0]]:.0%} of the time. "
            f"Latency and gross energy include the rest. {advice}"
        )
    if cut := [index for index, edges in windows.items() if any(map(cuts, edges))]:
        warnings.append(
            f"{_named(cut)} placed so that an edge cuts a burst, and part of the work lies "
            f"outside. {advice}"
        )
    if busy := [
        each for each in idles if busy_share(*each) > _SLACK_SHARE + slack_s / np.ptp(each)
    ]:
        warnings.append(
            f"The idle window {busy[0][0]:.9g} to {busy[0][1]:.9g} s holds part of a burst, so net "
            f"energy reads low. {advice}"
        )
    return warnings


def split_warnings(splits: Sequence[Split], windows: Sequence[Edges]) -> list[str]:
    """Stop where the windows would blend devices or settings. A board's states only warn."""
    warnings = []
    starts_s, ends_s = np.transpose(windows)
    for split in splits:
        powers_w = {}
        for stretch in split.stretches:
            start_s, end_s = stretch.edges
            shared_s = np.minimum(ends_s, end_s) - np.maximum(starts_s, start_s)
            if (shared_s > 0.1 * np.minimum(ends_s - starts_s, end_s - start_s)).any():
                powers_w[stretch.value] = stretch.mean_power_w
        if len(powers_w) < 2 or max(powers_w.values()) < 1.1 * min(powers_w.values()):
            continue
        groups = [f"{value!r} draws {si_text(w, 'W')}" for value, w in powers_w.items()]
        text = (
            f"The windows' rows differ in {split.heading!r}: {', '.join(groups[:_NAMED])}."
            f" {how_to_split(split.heading, next(iter(powers_w)))}"
        )
        if not split.may_be_states:
            raise OpjouleError(text)
        warnings.append(f"{text} If a value marks the work, pass --marker COLUMN=VALUE.")
    return warnings[:1]  # further columns tell of the same states


def _named(indices: Sequence[int]) -> str:
    more = f" and {len(indices) - _NAMED:,} more" if len(indices) > _NAMED else ""
    names = ", ".join(map(str, indices[:_NAMED])) + more
    return f"Window {names} is" if len(indices) == 1 else f"Windows {names} are"
