"""A picture of a trace with its windows. Its cost does not grow with the trace's length."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from opjoule.common.errors import OpjouleError
from opjoule.common.files import replacing
from opjoule.common.units import si_prefix
from opjoule.traces.summary import WindowEnergy
from opjoule.traces.trace import Edges, Trace

# The field of each format's metadata that says which program drew it.
_MAKER_FIELDS = {".png": "Software", ".svg": "Creator", ".pdf": "Creator"}
_MAKER = "Drawn by opjoule integrate"
_METADATA_BYTES = 1 << 20  # PNG and SVG have it at the start, and PDF at the end
_COLUMNS = 2_000
_MOST_NUMBERED = 30
_BLUE, _GREEN, _VERMILION, _GREY = "#0072b2", "#009e73", "#d55e00", "#737373"


def require_plot_path(path: Path) -> None:
    """Stop unless a plot can go there, and replaces nothing but an earlier one."""
    if path.suffix.lower() not in _MAKER_FIELDS:
        raise OpjouleError(
            f"--plot {path}: name a file for the picture, ending in .png, .svg or .pdf."
        )
    if path.exists() and not (path.is_file() and _is_own(path)):
        raise OpjouleError(
            f"--plot {path}: that exists, and is no earlier plot of this command. Name another "
            "file, or remove that one."
        )


def _is_own(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(_METADATA_BYTES)
        file.seek(max(path.stat().st_size - _METADATA_BYTES, 0))
        return _MAKER.encode() in start + file.read()


def plot_trace(
    path: Path, title: str, trace: Trace, windows: Sequence[WindowEnergy], idles: Sequence[Edges]
) -> None:
    """Each column shows the mean and the whole range of its samples, so no spike is hidden."""
    from matplotlib.figure import Figure

    edges_s = np.linspace(trace.start_s, trace.end_s, _COLUMNS, endpoint=False)
    firsts = np.unique(np.searchsorted(trace.time_s, edges_s, side="right"))
    stops = np.append(firsts[1:], len(trace.time_s))
    low_w, high_w, sum_w = (
        reduce.reduceat(trace.power_w, firsts) for reduce in (np.fmin, np.fmax, np.add)
    )
    bounds_s = np.append(trace.start_s, trace.time_s[stops - 1])
    prefix, size = si_prefix(np.nanmax(np.abs(high_w), initial=0) or 1)

    figure = Figure(figsize=(10, 4), dpi=160, layout="constrained")
    axes = figure.subplots()
    mean = sum_w / (stops - firsts) / size
    if len(firsts) < len(trace.time_s):
        low, high = (np.append(each, each[-1]) / size for each in (low_w, high_w))
        axes.fill_between(
            bounds_s, low, high, step="post", color=_BLUE, alpha=0.25, lw=0, label="range"
        )
    axes.stairs(mean, bounds_s, baseline=None, color=_BLUE, lw=0.7, label="power")

    sound = [window for window in windows if window.status == "ok"]
    lost = np.flatnonzero(np.isnan(mean))
    for label, spans, colour, height in [
        ("window", [(each.start_s, each.end_s) for each in sound], _GREEN, 1),
        ("broken", [(w.start_s, w.end_s) for w in windows if w.status != "ok"], _VERMILION, 1),
        ("idle", idles, _GREY, 0.025),
        ("missing samples", zip(bounds_s[lost], bounds_s[lost + 1], strict=True), "black", 0.025),
    ]:
        if bars := [(start_s, end_s - start_s) for start_s, end_s in spans]:
            across = axes.get_xaxis_transform()
            shading = axes.broken_barh(bars, (0, height), transform=across, label=label)
            shading.set(color=colour, alpha=0.18 if height == 1 else 0.7, linewidth=0.4, zorder=0)
    if levels := [each for each in sound if each.idle_power_w is not None]:
        heights, starts_s, ends_s = np.array(
            [(w.idle_power_w, w.start_s, w.end_s) for w in levels]
        ).T
        axes.hlines(heights / size, starts_s, ends_s, "black", lw=1, label="idle power taken off")
    if len(windows) <= _MOST_NUMBERED:
        middles_s = [(window.start_s + window.end_s) / 2 for window in windows]
        numbers = axes.secondary_xaxis("top")
        numbers.set_xticks(middles_s, map(str, range(len(windows))), fontsize=8)
        numbers.tick_params(length=0)
    axes.set(xlabel="time (s)", ylabel=f"power ({prefix}W)", xlim=(trace.start_s, trace.end_s))
    axes.margins(y=0.08)
    axes.set_title(title, loc="left", parse_math=False)
    figure.legend(loc="outside lower center", ncols=7, frameon=False)
    with replacing(path) as scratch:
        figure.savefig(scratch, metadata={_MAKER_FIELDS[path.suffix.lower()]: _MAKER})
