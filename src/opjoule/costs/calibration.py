"""How far a real microcontroller strays from the counted cycles, and how measurements show it.

A board differs from the emulation by its compiler, its library's release and its memory. So each
layer's cycles are multiplied by three factors: one for the whole board, one for the layer's type
and one for its kernel. Their logarithms are taken to be normal, and `calibrate` updates them by
Bayesian regression. The board's own factor is free, so one result sets that and nothing else. The
others leave what was known before only as far as the results insist.

The doubt that remains gives the interval. The board's factor is the same for every model, so it
cancels in a ratio, and the others cancel as far as two models use the same kernels.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import exp, hypot, log, prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from opjoule.common.arrays import Floats
from opjoule.costs.prediction import DEVIATIONS, Estimate, NotNegative, Positive

BOARD, INTERPRETER, STALLS = "board", "interpreter", "memory stalls"  # the names of three factors
TYPES = ("int16", "float32")  # these have a factor too, against the 8-bit layers

_EXTRAPOLATED_WIDTH = 0.7  # for a model whose every cycle is in a layer unlike the emulated ones
_UNKNOWN_BUILD = 1.3  # an unmeasured build may have other loops, so its models stray further
_PLAIN_LOOPS_SPREAD = 0.2  # floats run reference code, whose speed is the compiler's doing
# A build may run quite other kernels. These multiples of their spread are tried, at these odds.
_UNLIKE_KERNELS = {1: 1, 2: 0.2, 4: 0.05}
_FREE_SPREAD = 1e3
_MOST_STEPS, _SETTLED = 50, 1e-9
_PRIOR_OBSERVATIONS = 4  # the usual spread of a model counts as much as this many
_FEWEST_TO_SCORE = 3


class Part(NamedTuple):
    """Some of a model's cycles."""

    step: int | None  # the interpreter's belong to none
    factors: tuple[str, ...]  # the names of those that multiply it
    cycles: float
    extrapolated: bool = False


@dataclass(frozen=True)
class Spreads:
    """How far real boards stray from the counts, as standard deviations of logarithms."""

    model: Positive = 0.06  # of one model, once every factor is known
    kernel: Positive = 0.11
    type: Positive = 0.2  # against INT8
    stalls: Positive = 0.3
    # Of the whole board where nobody measured it. Old libraries and small builds are much slower.
    faster: Positive = 0.1
    slower: Positive = 0.35

    def of(self, factor: str) -> float:
        if factor == BOARD:
            return 0.0
        if factor == STALLS:
            return self.stalls
        if factor in TYPES:
            return self.type
        return hypot(self.kernel, _PLAIN_LOOPS_SPREAD * factor.startswith("float32"))


class Residuals(NamedTuple):
    """How well the measured models of one precision are fitted."""

    models: int
    left_out_error: float | None = None  # the median, with each model left out in turn
    spread: NotNegative | None = None  # as the results show it, in place of `Spreads.model`


@dataclass(frozen=True)
class Calibration:
    """The factors of one board and outcome. For an energy, the board's factor is in watts."""

    factors: dict[str, Positive] = field(default_factory=lambda: {BOARD: 1.0})  # any other is 1
    # Of the logarithms of `factors`. With none, each is as unsure as `spreads` says.
    covariance: tuple[tuple[float, ...], ...] = ()
    spreads: Spreads = Spreads()
    residuals: dict[str, Residuals] = field(default_factory=dict)  # by measured precision
    borrowed: bool = False  # they are of a sibling chip or other settings, so the scale is in doubt

    def __post_init__(self) -> None:
        square = np.shape(self.covariance) in ((0,), (len(self.factors),) * 2)
        if not (BOARD in self.factors and square and np.isfinite(self.covariance).all()):
            raise ValueError("the factors include the board's, and their covariance is square")

    def estimate(self, parts: Sequence[Part], steps: int, precision: str) -> Estimate:
        """In cycles, or for an energy in watts × cycles."""
        by_step, by_factor, extrapolated = [0.0] * steps, defaultdict[str, float](float), 0.0
        for part in parts:
            cost = self.cost(part)
            if part.step is not None:
                by_step[part.step] += cost
            for name in part.factors:
                by_factor[name] += cost
            extrapolated += cost * part.extrapolated
        value = by_factor[BOARD]
        sure = precision in self.residuals and not self.borrowed
        reach = DEVIATIONS * (1 if sure else _UNKNOWN_BUILD)
        shared = self._widths({name: reach * cost / value for name, cost in by_factor.items()})
        spread = (sure and self.residuals[precision].spread) or self.spreads.model
        own = hypot(reach * spread, _EXTRAPOLATED_WIDTH * extrapolated / value)
        sides = (0, 0) if sure else (self.spreads.faster, self.spreads.slower)
        below, above = (hypot(own, *shared.values(), DEVIATIONS * side) for side in sides)
        return Estimate(value, (value / exp(below), value * exp(above)), by_step, own, shared)

    def cost(self, part: Part) -> float:
        return part.cycles * prod(self.factors.get(name, 1.0) for name in part.factors)

    def _widths(self, shares: dict[str, float]) -> dict[str, float]:
        """What each independent doubt adds to a model's width, from its shares by factor."""
        known = self.factors if self.covariance else {}
        widths = {
            name: self.spreads.of(name) * share
            for name, share in shares.items()
            if name not in known
        }
        if known:
            mixed = np.array([shares.get(name, 0.0) for name in known]) @ self._root
            widths |= zip(known, mixed.tolist(), strict=True)
        return widths

    @cached_property
    def _root(self) -> Floats:
        values, vectors = np.linalg.eigh(np.array(self.covariance))
        return np.asarray(vectors * np.sqrt(np.maximum(values, 0)))


class Observation(NamedTuple):
    """What a whole model, or some of its layers, took."""

    model: str
    precision: str
    parts: Sequence[Part]
    value: float  # in cycles, or for an energy in watts × cycles


def calibrate(prior: Calibration, observations: Sequence[Observation]) -> Calibration:
    problem, usual = _Regression(prior, observations), prior.spreads.model
    precisions = np.array([each.precision for each in observations])
    models = np.array([f"{each.precision} {each.model}" for each in observations])
    groups = {precision: precisions == precision for precision in precisions.tolist()}
    noises = np.full(len(observations), usual)
    builds = {
        replace(prior.spreads, kernel=times * prior.spreads.kernel): odds
        for times, odds in _UNLIKE_KERNELS.items()
    }
    for _ in range(2):  # the first fit shows how far single models stray on this board
        solutions = (problem.solve(noises, spreads, odds) for spreads, odds in builds.items())
        logs, covariance, _ = max(solutions, key=lambda each: each.evidence)
        misses, slopes = problem.misses(logs)
        hat = slopes @ covariance @ (slopes.T / noises**2)  # how the fit follows each observation
        for own in groups.values():
            squares = _PRIOR_OBSERVATIONS * usual**2 + np.sum(misses[own] ** 2)
            noises[own] = np.sqrt(squares / (_PRIOR_OBSERVATIONS + np.sum(1 - hat.diagonal()[own])))
    errors = None
    if len(set(models)) >= _FEWEST_TO_SCORE:
        errors = np.abs(np.expm1(-_left_out(misses, hat, models)))
    residuals = {
        precision: Residuals(
            len(set(models[own])),
            None if errors is None else float(np.median(errors[own])),
            float(noises[own][0]),
        )
        for precision, own in groups.items()
    }
    factors = dict(zip(problem.names, np.exp(logs).tolist(), strict=True))
    return Calibration(factors, tuple(map(tuple, covariance.tolist())), prior.spreads, residuals)


class _Solution(NamedTuple):
    logs: Floats  # of the factors, at their likeliest
    covariance: Floats
    evidence: float  # the logarithm of how likely the spreads are, given the observations


class _Regression:
    def __init__(self, prior: Calibration, observations: Sequence[Observation]) -> None:
        sums = [Counter[tuple[str, ...]]() for _ in observations]
        for own, each in zip(sums, observations, strict=True):
            for part in each.parts:
                own.update({part.factors: part.cycles})
        groups = sorted({group for own in sums for group in own})
        self.names = sorted({*prior.factors, *(name for group in groups for name in group)})
        self._cycles = np.array([[own[group] for group in groups] for own in sums], float)
        self._has = np.array([[name in group for name in self.names] for group in groups], float)
        self._measured = np.log([each.value for each in observations])
        self._start = np.log([prior.factors.get(name, 1.0) for name in self.names])

    def misses(self, logs: Floats) -> tuple[Floats, Floats]:
        """Each observation over its prediction, as a logarithm, and the predictions' slopes."""
        costs = self._cycles * np.exp(self._has @ logs)
        totals = costs.sum(axis=1)
        return self._measured - np.log(totals), costs / totals[:, None] @ self._has

    def solve(self, noises: Floats, spreads: Spreads, odds: float) -> _Solution:
        """By Gauss-Newton steps. `noises` are the observations' standard deviations."""
        pulls = np.array([_FREE_SPREAD if n == BOARD else spreads.of(n) for n in self.names]) ** -2
        logs = self._start.copy()
        for _ in range(_MOST_STEPS):
            misses, slopes = self.misses(logs)
            weighted = slopes.T / noises**2
            covariance = np.linalg.inv(weighted @ slopes + np.diag(pulls))
            step = covariance @ (weighted @ misses - pulls * (logs - self._start))
            logs += step / max(1, np.abs(step).max())  # a long step could overshoot
            if np.abs(step).max() < _SETTLED:
                break
        strain = np.sum((misses / noises) ** 2) + pulls @ (logs - self._start) ** 2
        laplace = (np.linalg.slogdet(covariance * pulls)[1] - strain) / 2  # the log likelihood
        return _Solution(logs, covariance, float(laplace) + log(odds))


def _left_out(misses: Floats, hat: Floats, models: NDArray[np.str_]) -> Floats:
    """The misses that fits without each model would have, from the hat matrix and no refit."""
    left_out = np.empty_like(misses)
    for model in np.unique(models):
        own = models == model
        left_out[own] = np.linalg.solve(np.eye(own.sum()) - hat[np.ix_(own, own)], misses[own])
    return left_out
