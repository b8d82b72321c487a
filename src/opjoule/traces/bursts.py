"""Finding bursts of work in a trace that marks none.

The trace is taken for an idle level that drifts slowly, and bursts that stand clear of its noise.
The two are fitted in turn from several first guesses, and the fit that leaves least unexplained
wins. Where noise hides the levels, samples are averaged in ever wider blocks. A trace that has no
two such levels gives no bursts. Power alone cannot say what ran in a burst.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opjoule.common.arrays import Floats
from opjoule.traces.pulses import Indices, edges_of, runs_of
from opjoule.traces.trace import Edges, Trace

MOST_BLOCKS = 1 << 20
# In standard deviations of the idle noise. Each threshold is 6.5 from the level that must not
# cross it, which Gaussian noise does once in 10^10 samples.
_CLEAR, _ON, _OFF = 9.0, 6.5, 2.5
_LEAST_SHARE = 0.15  # of the usual burst's height: the thresholds in a trace with little noise
_LEAST_RISE = 0.015  # of the idle power: less may be one step of the meter
_LEAST_BLOCKS = 3  # in a burst or a rest, unless they come at a steady pace
_SHORTEST_JUDGED = 16  # samples, below which every burst is sudden
_FEWEST_BLOCKS, _MOST_KNOTS, _SOME = 64, 128, 1 << 15


@dataclass(frozen=True)
class _Fit:
    starts: Indices
    stops: Indices
    idle_w: Floats  # for each block
    height_w: float
    noise_w: float
    unexplained: float


def find_bursts(trace: Trace, most_blocks: int = MOST_BLOCKS) -> list[Edges]:
    """Empty where the trace is flat or too irregular, or no burst both starts and ends in it."""
    width = -(-len(trace.power_w) // most_blocks) or 1
    blocks_w = _block_means(trace.power_w, width)
    if (read := np.isfinite(blocks_w)).sum() < 3 * _LEAST_BLOCKS:
        return []
    if not read.all():
        blocks_w = np.interp(np.arange(len(read)), np.flatnonzero(read), blocks_w[read])
    while True:
        fits = [fit for guess in _guesses(blocks_w) if (fit := _fit(blocks_w, *guess))]
        for fit in sorted(fits, key=lambda fit: fit.unexplained):
            starts, stops = _sharpened(trace.power_w, fit, width)
            whole = (starts > 0) & (stops < len(trace.power_w))
            if whole.any() and _are_sudden(trace.power_w, starts, stops, fit.idle_w, width):
                return edges_of(trace, starts, stops)
        if len(blocks_w) < 2 * _FEWEST_BLOCKS:
            return []
        blocks_w, width = _block_means(blocks_w, 2), 2 * width


def _block_means(values: Floats, width: int) -> Floats:
    means: Floats = values[: len(values) // width * width].reshape(-1, width).mean(axis=1)
    return means


def _guesses(blocks_w: Floats) -> Iterator[tuple[Floats, float]]:
    """An idle level, and a threshold above it.

    The drift is none, a line, the lowest readings (for a busy trace) or the median ones.
    """
    at = np.arange(len(blocks_w))
    if blocks_w.max() - np.quantile(_some(blocks_w), 0.005) < _CLEAR * _roughness(blocks_w):
        return
    few, many = (np.array_split(at, min(count, len(at) // 4)) for count in (16, 64))
    lowest = [part[blocks_w[part].argmin()] for part in few]
    drifts: list[Any] = [
        ([0], [0]),
        np.polynomial.Polynomial.fit(_some(at), _some(blocks_w), 1).linspace(2),
        (lowest, blocks_w[lowest]),
        *(
            np.transpose([(part.mean(), np.median(_some(blocks_w[part]))) for part in parts])
            for parts in (few, many)
        ),
    ]
    for knots, levels_w in drifts:
        drift_w = np.interp(at, knots, levels_w)
        rest_w = blocks_w - drift_w
        low_w, high_w = np.quantile(_some(rest_w), [0.02, 0.997])
        yield drift_w + low_w, (high_w - low_w) / 2
        if rest_w.max() - low_w > 1.5 * (high_w - low_w):  # bursts may be rarer than that
            yield drift_w + low_w, (rest_w.max() - low_w) / 2


def _fit(blocks_w: Floats, idle_w: Floats, threshold_w: float) -> _Fit | None:
    rest_w = blocks_w - idle_w
    for turn in range(4):
        active = rest_w > threshold_w
        idle = _away_from(active)
        if not (active.any() and idle.any()):
            return None
        # At first the level only shifts, so that it cannot bend into a low burst.
        if turn < 2:
            idle_w = idle_w + np.median(_some(rest_w[idle]))
        else:
            idle_w = _drifting_level(blocks_w, idle)
        rest_w = blocks_w - idle_w
        height_w = float(np.median(_some(rest_w[active])))
        spread_w = 1.4826 * np.median(np.abs(_some(rest_w[idle])))
        threshold_w = min(height_w / 2, max(_ON * spread_w, _LEAST_SHARE * height_w))

    noise_w = float(np.sqrt(np.mean(rest_w[idle] ** 2)))
    on_w, off_w = (max(sigmas * noise_w, _LEAST_SHARE * height_w) for sigmas in (_ON, _OFF))
    knots_w = idle_w[:: len(idle_w) // _MOST_KNOTS + 1]
    if (
        height_w <= max(_CLEAR * noise_w, _LEAST_RISE * abs(np.median(knots_w)))
        or height_w - off_w < (_ON - 1) * _roughness(rest_w[active])
        or np.abs(np.diff(knots_w)).max() > height_w / 3  # that is a third level, and no drift
    ):
        return None
    starts, stops = runs_of(rest_w > off_w)
    if not len(starts):
        return None
    risen = np.maximum.reduceat(rest_w, starts) > on_w
    starts, stops = starts[risen], stops[risen]
    lengths, rests = stops - starts, np.append(starts, len(rest_w)) - np.append(0, stops)
    if not _steady_pace(starts):
        if not (_mostly_long(lengths) and _mostly_long(rests)):
            return None
        starts, stops = starts[lengths >= _LEAST_BLOCKS], stops[lengths >= _LEAST_BLOCKS]
    if not len(starts) or np.abs(idle_w[stops - 1] - idle_w[starts]).max() > 0.75 * height_w:
        return None  # the idle level is another after a burst than before it
    # Scored against a stiff idle level, so that a fit gains nothing by bending into a burst.
    at, level_w = _some(np.arange(len(active))), _some(blocks_w - height_w * active)
    unexplained = float(np.var(level_w - np.polynomial.Polynomial.fit(at, level_w, 4)(at)))
    return _Fit(starts, stops, idle_w, height_w, noise_w, unexplained)


def _away_from(active: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The idle blocks, less those that may hold part of an edge, unless few others are left."""
    idle = ~active
    idle[1:] &= ~active[:-1]
    idle[:-1] &= ~active[1:]
    return idle if 3 * idle.sum() > len(active) - active.sum() else ~active


def _drifting_level(blocks_w: Floats, idle: NDArray[np.bool_]) -> Floats:
    """Straight lines between the idle means of successive parts of the trace."""
    at = np.flatnonzero(idle)
    part = at * min(_MOST_KNOTS, len(at) // 12 + 1) // len(idle)
    counts = np.bincount(part)
    used = counts >= np.median(counts[counts > 0]) / 4
    middles, means_w = (np.bincount(part, each)[used] / counts[used] for each in (at, blocks_w[at]))
    level_w: Floats = np.interp(np.arange(len(idle)), middles, means_w)
    return level_w


def _sharpened(power_w: Floats, fit: _Fit, width: int) -> tuple[Indices, Indices]:
    """Move each edge to the sample at which the power nearby crosses a low level.

    A low level keeps a slow edge's energy in its burst, and noise raises it to half the height.
    """
    noise_w = fit.noise_w * np.sqrt(width)
    level_w = np.clip(_OFF * noise_w, 0.05 * fit.height_w, fit.height_w / 2)
    edges = np.column_stack([fit.starts, fit.stops]).ravel() * width
    bounds = np.concatenate([[0], (edges[1:] + edges[:-1]) // 2, [len(power_w)]])
    for index, edge in enumerate(edges.tolist()):
        if edge in (0, len(fit.idle_w) * width):
            edges[index] = edge and len(power_w)
            continue
        first, stop = max(edge - 3 * width, bounds[index]), min(edge + 3 * width, bounds[index + 1])
        above_w = np.nan_to_num(power_w[first:stop] - fit.idle_w[edge // width] - level_w)
        sums = np.concatenate([[0], above_w.cumsum()])
        edges[index] = first + (sums.argmax() if index % 2 else sums.argmin())
    kept = edges[::2] < edges[1::2]
    return edges[::2][kept], edges[1::2][kept]


def _are_sudden(
    power_w: Floats, starts: Indices, stops: Indices, idle_w: Floats, width: int
) -> bool:
    """Work starts or stops at once, where a slow wave or a wandering level has no edge."""
    lengths, rests = stops - starts, np.append(starts, len(power_w)) - np.append(0, stops)
    sudden = lengths < _SHORTEST_JUDGED

    def mean_w(first: int, stop: int) -> float:
        part_w = power_w[first:stop]
        part_w = part_w[np.isfinite(part_w)]
        return float(part_w.mean()) if len(part_w) else math.inf

    for index in np.flatnonzero(~sudden):
        start, stop, span = starts[index], stops[index], lengths[index] // 32 + 1
        rise_w = mean_w(start + span, start + 2 * span)
        rise_w -= mean_w(start - min(span, rests[index]), start)
        fall_w = mean_w(stop - 2 * span, stop - span)
        fall_w -= mean_w(stop, stop + min(span, rests[index + 1]))
        height_w = mean_w(start, stop) - idle_w[(start + stop) // 2 // width - 1]
        sudden[index] = rise_w > height_w / 2 or fall_w > height_w / 2
    return bool(min(sudden.mean(), sudden @ lengths / lengths.sum()) > 0.8)


def _steady_pace(starts: Indices) -> bool:
    periods = np.diff(starts[1:])
    return len(periods) >= 3 and bool(np.ptp(periods) <= 0.05 * periods.mean() + 1)


def _mostly_long(lengths: Indices) -> bool:
    """Noise makes short runs, so long ones must hold nearly all the time."""
    return bool(lengths[lengths >= _LEAST_BLOCKS].sum() > 0.9 * lengths.sum())


def _roughness(values: Floats) -> float:
    """The standard deviation of white noise, which neither drift nor a few steps disturb."""
    return float(1.048 * np.median(np.abs(_some(np.diff(values))))) if len(values) > 1 else 0.0


def _some(values: NDArray[np.generic]) -> Floats:
    """Enough of them for a median. An odd stride keeps out of step with most periods."""
    return values[:: len(values) // _SOME | 1].astype(float)
