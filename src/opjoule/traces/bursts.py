"""Finding bursts of work in a trace that marks none.

The trace is taken for an idle level that drifts slowly, and bursts that stand clear of its noise.
The two are fitted in turn from several first guesses, and the fit that leaves least unexplained
wins. Where noise hides the levels, samples are averaged in ever wider blocks. A long trace is
fitted by snippets from all along it, since blocks would blur brief bursts.

A trace may dwell at more levels, as when a board sleeps, wakes, and works. Idle is then the lowest
level that it comes back to. Power alone cannot say what ran in a burst.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opjoule.common.arrays import Floats
from opjoule.common.errors import OpjouleError
from opjoule.common.notices import Notice
from opjoule.common.text import joined
from opjoule.common.units import si_text
from opjoule.traces.trace import Edges, Flags, Indices, Trace, runs_of

_MOST_BLOCKS, _ROUGH_BLOCKS, _SNIPPETS = 1 << 20, 1 << 16, 128
# In standard deviations of the idle noise. Each threshold is 6.5 from the level that must not
# cross it, which Gaussian noise does once in 10^10 samples.
_CLEAR, _ON, _OFF = 9.0, 6.5, 2.5
_LEAST_SHARE = 0.15  # of the usual burst's height: the thresholds in a trace with little noise
_LEAST_RISE = 0.015  # of the idle power: less may be one step of the meter
_LEAST_BLOCKS = 3  # in a burst or a rest, unless they come at a steady pace
_SHORTEST_JUDGED = 16  # samples, below which every burst is sudden
_FEWEST_BLOCKS, _MOST_KNOTS, _MOST_JUDGED, _SOME = 64, 128, 500, 1 << 15
_LEAST_STEP = 0.005  # between two levels, of the height of the highest
_MISSED = 0.02  # of the time above a level, that may lie outside the bursts
_PEAK = 2.0  # times a plateau's height above idle
_ADVICE = "Look at it with --plot trace.png, then give --window or --marker."


class Bursts(NamedTuple):
    edges: list[Edges]
    heights_w: Floats  # the mean of each, above idle
    warnings: list[Notice]


class _Found(NamedTuple):
    """Bursts by sample."""

    starts: Indices
    stops: Indices
    idle_w: Floats  # under each

    def covers(self, samples: Indices) -> Flags:
        inside: Flags = (
            np.searchsorted(np.ravel([self.starts, self.stops], "F"), samples, "right") % 2 == 1
        )
        return inside

    def count_whole(self, samples: int) -> int:
        return int(((self.starts > 0) & (self.stops < samples)).sum())


class _Levels(NamedTuple):
    """The levels at which a trace dwells, and the blocks from all along it that show them."""

    levels_w: list[float]
    samples: Indices  # the middle of each block
    blocks_w: Floats
    of_blocks: Indices  # the number of the level nearest to each

    def sentence(self) -> str:
        named = joined([si_text(level_w, "W") for level_w in self.levels_w])
        return f"The power dwells at {len(self.levels_w)} levels: {named}."


_NONE = _Found(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0))


@dataclass(frozen=True)
class _Fit:
    idle_w: Floats  # for each block
    height_w: float
    noise_w: float
    unexplained: float


def find_bursts(trace: Trace) -> Bursts:
    """The bursts of `--auto`. A trace that has none, or too many levels to tell, is an error."""
    power_w = trace.power_w
    found, levels, warnings = _search(power_w), _find_levels(power_w), []
    # Clipped at a level, the trace has two, and each rise from the lowest is one burst.
    for floor in range(len(levels.levels_w) - 1):
        raised, resting = levels.of_blocks > floor, ~found.covers(levels.samples)
        if (missed := (raised & resting).sum()) > _MISSED * raised.sum():
            cycles = _search(np.minimum(power_w, levels.levels_w[floor + 1]))
            # An idle board may dip briefly and often, as between the packets of a serial line.
            dips = (
                missed > 0.75 * resting.sum() and len(cycles.starts) > 10 * len(found.starts) > 20
            )
            if dips or not _returns_to(floor, levels, cycles, len(power_w)):
                continue
            found = cycles
        warnings = _judge_peaks(found, levels, floor)
        break
    if not len(found.starts):
        flat = "The trace is flat, or nothing rises clear of one idle level and returns to it."
        raise OpjouleError(
            "--auto finds no bursts, and cannot tell where any work ran. "
            f"{levels.sentence() if levels.levels_w else flat} {_ADVICE}"
        )
    if len(found.starts) <= 2:
        found = _with_lower_bursts(power_w, found)
    starts_s = np.where(found.starts > 0, trace.time_s[found.starts - 1], trace.start_s)
    lasting = trace.time_s[found.stops - 1] > starts_s
    starts, stops, idle_w = found.starts[lasting], found.stops[lasting], found.idle_w[lasting]
    means_w = np.array([_mean_w(power_w, *span) for span in zip(starts, stops, strict=True)])
    heights_w = np.maximum(np.nan_to_num(means_w - idle_w, posinf=0), 0)
    return Bursts(trace.edges(starts, stops), heights_w, warnings)


def rough_bursts(trace: Trace) -> list[Edges]:
    """Bursts by a coarse search of two levels, which is cheap enough to check any window by."""
    found = _search(trace.power_w, -(-len(trace.power_w) // _ROUGH_BLOCKS) or 1)
    return trace.edges(found.starts, found.stops)


def _search(power_w: Floats, width: int = 1) -> _Found:
    """Bursts above one idle level. There are none unless one both starts and ends in the trace."""
    blocks_w = _block_means(power_w, width)
    while True:
        found = _search_in_blocks(power_w, blocks_w, width)
        if len(found.starts) or len(blocks_w) < 2 * _FEWEST_BLOCKS:
            return found
        blocks_w, width = _block_means(blocks_w, 2), 2 * width


def _search_in_blocks(power_w: Floats, blocks_w: Floats, width: int) -> _Found:
    if len(blocks_w) < 3 * _LEAST_BLOCKS or np.isnan(blocks_w[0]):
        return _NONE
    at = _snippets(len(blocks_w), _MOST_BLOCKS)
    some_w = blocks_w[at]
    fits = [fit for guess in _guesses(some_w) if (fit := _fit(some_w, *guess))]
    for fit in sorted(fits, key=lambda fit: fit.unexplained):
        parts = (
            np.arange(start, min(start + _MOST_BLOCKS, len(blocks_w)))
            for start in range(0, len(blocks_w), _MOST_BLOCKS)
        )
        states = [
            _states(blocks_w[part] - np.interp(part, at, fit.idle_w), fit.height_w, fit.noise_w)
            for part in parts
        ]
        edges = np.ravel(_lasting_runs(np.concatenate(states)), "F")
        idle_w = np.interp(edges, at, fit.idle_w)
        found = _sharpened(power_w, edges * width, idle_w, fit, width)
        if found.count_whole(len(power_w)) and _are_sudden(power_w, found):
            return found
    return _NONE


def _block_means(values: Floats, width: int) -> Floats:
    """With missing blocks bridged by straight lines, unless all are missing."""
    means: Floats = (
        values
        if width == 1
        else values[: len(values) // width * width].reshape(-1, width).mean(axis=1)
    )
    missing = ~np.isfinite(means)
    if missing.all() or not missing.any():
        return means
    starts, stops = runs_of(missing)
    ends = np.union1d(starts[starts > 0] - 1, stops[stops < len(means)])
    means = means.copy()
    means[missing] = np.interp(np.flatnonzero(missing), ends, means[ends])
    return means


def _snippets(count: int, most: int) -> Indices:
    """The indices of at most so many items, in unbroken pieces from all along them."""
    if count <= most:
        return np.arange(count)
    length = most // _SNIPPETS
    starts = np.linspace(0, count - length, _SNIPPETS).astype(np.intp)
    return (starts[:, None] + np.arange(length)).ravel()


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
    knots_w = idle_w[:: len(idle_w) // _MOST_KNOTS + 1]
    if (
        height_w <= max(_CLEAR * noise_w, _LEAST_RISE * abs(np.median(knots_w)))
        or height_w - _threshold_w(_OFF, height_w, noise_w) < (_ON - 1) * _roughness(rest_w[active])
        or np.abs(np.diff(knots_w)).max() > height_w / 3  # that is a third level, and no drift
    ):
        return None
    starts, stops = _lasting_runs(_states(rest_w, height_w, noise_w))
    if not len(starts) or np.abs(idle_w[stops - 1] - idle_w[starts]).max() > 0.75 * height_w:
        return None  # the idle level is another after a burst than before it
    # Scored against a stiff idle level, so that a fit gains nothing by bending into a burst.
    at, level_w = _some(np.arange(len(active))), _some(blocks_w - height_w * active)
    unexplained = float(np.var(level_w - np.polynomial.Polynomial.fit(at, level_w, 4)(at)))
    return _Fit(idle_w, height_w, noise_w, unexplained)


def _threshold_w(sigmas: float, height_w: float, noise_w: float) -> float:
    return max(sigmas * noise_w, _LEAST_SHARE * height_w)


def _states(rest_w: Floats, height_w: float, noise_w: float) -> NDArray[np.uint8]:
    """For each block, 2 if it is high enough to start a burst, 1 to go on with one, and else 0."""
    off_w, on_w = (_threshold_w(sigmas, height_w, noise_w) for sigmas in (_OFF, _ON))
    return np.add(rest_w > off_w, rest_w > on_w, dtype=np.uint8)


def _lasting_runs(states: NDArray[np.uint8]) -> tuple[Indices, Indices]:
    """The runs of blocks that are bursts, or none if they come and go as noise does."""
    starts, stops = runs_of(states > 0)
    if len(starts):
        risen = np.maximum.reduceat(states, starts) == 2
        starts, stops = starts[risen], stops[risen]
    if _steady_pace(starts):
        return starts, stops
    lengths, rests = stops - starts, np.append(starts, len(states)) - np.append(0, stops)
    kept = (lengths >= _LEAST_BLOCKS) & (_mostly_long(lengths) and _mostly_long(rests))
    return starts[kept], stops[kept]


def _away_from(active: Flags) -> Flags:
    """The idle blocks, less those that may hold part of an edge, unless few others are left."""
    idle = ~active
    idle[1:] &= ~active[:-1]
    idle[:-1] &= ~active[1:]
    return idle if 3 * idle.sum() > len(active) - active.sum() else ~active


def _drifting_level(blocks_w: Floats, idle: Flags) -> Floats:
    """Straight lines between the idle means of successive parts of the trace."""
    at = np.flatnonzero(idle)
    part = at * min(_MOST_KNOTS, len(at) // 12 + 1) // len(idle)
    counts = np.bincount(part)
    used = counts >= np.median(counts[counts > 0]) / 4
    middles, means_w = (np.bincount(part, each)[used] / counts[used] for each in (at, blocks_w[at]))
    level_w: Floats = np.interp(np.arange(len(idle)), middles, means_w)
    return level_w


def _sharpened(power_w: Floats, edges: Indices, idle_w: Floats, fit: _Fit, width: int) -> _Found:
    """Move each edge to the sample at which the power nearby crosses a low level.

    A low level keeps a slow edge's energy in its burst, and noise raises it to half the height.
    """
    level_w = np.clip(_OFF * fit.noise_w * np.sqrt(width), 0.05 * fit.height_w, fit.height_w / 2)
    bounds = np.concatenate([[0], (edges[1:] + edges[:-1]) // 2, [len(power_w)]])
    for index, edge in enumerate(edges.tolist()):
        if edge in (0, len(power_w) // width * width):
            edges[index] = edge and len(power_w)
            continue
        first, stop = max(edge - 3 * width, bounds[index]), min(edge + 3 * width, bounds[index + 1])
        above_w = power_w[first:stop] - (idle_w[index] + level_w)
        sums = np.concatenate([[0], np.nancumsum(above_w)])
        edges[index] = first + (sums.argmax() if index % 2 else sums.argmin())
    kept = edges[::2] < edges[1::2]
    return _Found(edges[::2][kept], edges[1::2][kept], (idle_w[::2] + idle_w[1::2])[kept] / 2)


def _are_sudden(power_w: Floats, found: _Found) -> bool:
    """Work starts or stops at once, where a slow wave or a wandering level has no edge."""
    starts, stops, idle_w = found
    lengths, rests = stops - starts, np.append(starts, len(power_w)) - np.append(0, stops)
    judged = np.arange(0, len(starts), len(starts) // _MOST_JUDGED + 1)
    sudden = lengths < _SHORTEST_JUDGED
    for index in judged[~sudden[judged]]:
        start, stop, span = starts[index], stops[index], lengths[index] // 32 + 1
        rise_w = _mean_w(power_w, start + span, start + 2 * span)
        rise_w -= _mean_w(power_w, start - min(span, rests[index]), start)
        fall_w = _mean_w(power_w, stop - 2 * span, stop - span)
        fall_w -= _mean_w(power_w, stop, stop + min(span, rests[index + 1]))
        # Beside a peak, a plateau's edge would seem slow.
        height_w = (
            min(_mean_w(power_w, start, stop), np.median(_some(power_w[start:stop])))
            - idle_w[index]
        )
        sudden[index] = rise_w > height_w / 2 or fall_w > height_w / 2
    sudden, lengths = sudden[judged], lengths[judged]
    return bool(min(sudden.mean(), sudden @ lengths / lengths.sum()) > 0.8)


def _mean_w(power_w: Floats, start: int, stop: int) -> float:
    part_w = power_w[start:stop]
    part_w = part_w[np.isfinite(part_w)]
    return float(part_w.mean()) if len(part_w) else math.inf


def _find_levels(power_w: Floats) -> _Levels:
    """By blocks of the least width that shows more than two levels. If none does, it has none."""
    for width in (4**power for power in range(8) if 4**power <= len(power_w)):
        at = _snippets(len(power_w) // width, _MOST_BLOCKS)
        blocks_w = _block_means(power_w, width)[at]
        ordered_w = np.sort(_some(blocks_w))
        levels_w = _levels_w(ordered_w, _LEAST_STEP * np.ptp(ordered_w))
        # An edge's samples, or a hum's, have values of their own too, but stay at none.
        of_blocks = _nearest(levels_w, blocks_w)
        stays = np.bincount(of_blocks[1:], np.diff(of_blocks) == 0, len(levels_w))
        kept = stays > 0.6 * np.bincount(of_blocks, minlength=len(levels_w))
        if len(levels_w := [*compress(levels_w, kept)]) > 2:
            return _Levels(
                levels_w, at * width + width // 2, blocks_w, _nearest(levels_w, blocks_w)
            )
        if len(at) < 4 * _FEWEST_BLOCKS:
            break
    return _Levels([], _NONE.starts, _NONE.idle_w, _NONE.starts)


def _nearest(levels_w: list[float], blocks_w: Floats) -> Indices:
    return np.searchsorted(np.add(levels_w[1:], levels_w[:-1]) / 2, blocks_w)


def _levels_w(ordered_w: Floats, least_step_w: float) -> list[float]:
    """The flat levels among sorted powers: cut where Otsu's method does, while a gap lies there."""
    count, least = len(ordered_w), 2 * _LEAST_BLOCKS
    if count < least:
        return []
    below = np.arange(1, count)
    between = np.cumsum(ordered_w - ordered_w.mean())[:-1] ** 2 / (below * (count - below))
    low_w, high_w = np.split(ordered_w, [between.argmax() + 1])
    gap_w = np.quantile(high_w, 0.05) - np.quantile(low_w, 0.95)
    low, high = np.median(low_w), np.median(high_w)
    if not gap_w > max((high - low) / 4, _LEAST_RISE * abs(high), least_step_w):
        return [float(np.median(ordered_w))]
    return _levels_w(low_w, least_step_w) + _levels_w(high_w, least_step_w)


def _returns_to(floor: int, levels: _Levels, cycles: _Found, samples: int) -> bool:
    """Whether a level is idle, where it might be that of a board that is off at first.

    A drifting idle, seen between long bursts, shows levels too. It never steps between them.
    """
    floor_w, plateau_w = levels.levels_w[floor : floor + 2]
    shares = (levels.blocks_w - floor_w) / (plateau_w - floor_w)
    low, up = np.abs(shares) < 0.25, np.abs(shares - 1) < 0.25
    steps = ((low[:-2] & up[2:]) | (up[:-2] & low[2:])).sum() > 2  # each step counts twice
    whole = cycles.count_whole(samples)
    return whole >= 2 if steps else whole == len(cycles.starts) > 2


def _judge_peaks(found: _Found, levels: _Levels, floor: int) -> list[Notice]:
    """Of bursts that are mostly a plateau, with peaks on it.

    One peak in each of several makes a wake cycle. Otherwise the plateau may as well be idle.
    """
    heights_w = np.array(levels.levels_w) - levels.levels_w[floor]
    raised = levels.of_blocks > floor
    high = heights_w[levels.of_blocks] >= _PEAK * heights_w[floor + 1]
    inside = found.covers(levels.samples)
    burst = np.searchsorted(found.starts, levels.samples, "right") - 1
    peaks, raised_blocks, high_blocks = (
        np.bincount(burst[inside & flags], minlength=len(found.starts))
        for flags in (np.diff(high, prepend=False) & high, raised, high)
    )
    stepped = (peaks > 0) & (raised_blocks > 2 * high_blocks)
    if 2 * stepped.sum() <= len(stepped):
        return []
    if np.median(peaks[stepped]) > 1 or len(stepped) == 1:
        raise OpjouleError(
            f"{levels.sentence()} --auto cannot tell idle from work among them. {_ADVICE}"
        )
    sentence = (
        f"{levels.sentence()} Each window is a whole rise from the lowest. For its peak alone, "
        "give --window or --marker."
    )
    return [Notice("levels", sentence, levels_w=levels.levels_w)]


def _with_lower_bursts(power_w: Floats, found: _Found) -> _Found:
    """Add those that a tall start-up hides, by searching the longest rest by itself."""
    firsts, lasts = np.append(0, found.stops), np.append(found.starts, len(power_w))
    at = int(np.argmax(lasts - firsts))
    lower = _search(power_w[firsts[at] : lasts[at]])
    whole = (lower.starts > 0) & (lower.stops < lasts[at] - firsts[at])
    added = (lower.starts + firsts[at], lower.stops + firsts[at], lower.idle_w)
    return _Found(*(np.insert(own, at, new[whole]) for own, new in zip(found, added, strict=True)))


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
