"""The mixed model `y ~ x + task + (1 | family)`, by restricted maximum likelihood (REML).

Its likelihood depends on a single unknown, the ratio r of the family variance to the residual
variance. For Z = [X y], the matrix Z'V⁻¹Z is the scatter within families plus the outer products of
the family means, each weighted by n / (1 + n·r). Families of one size share that weight, so the
thousands of refits behind intervals and left-out errors each need only a few small sums. The tests
hold the results to those of statsmodels and of R's lme4.
"""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from opjoule.common.arrays import Floats

Codes = NDArray[np.intp]
Status = Literal[
    "ok",
    "singular",
    "too_few_families",
    "too_few_models",
    "constant",
    "collinear",
    "in_noise",
]

MIN_FAMILIES = 3

_NO_VARIANCE = 1e-16  # in squared logs: rounding, and nothing that a rig could measure
_LOG_RATIOS = np.linspace(-14, 18, 33)
_ZOOMS = 3
_ZOOM = np.linspace(-1, 1, 9)


class NoFit(Exception):
    """The data cannot support the fit. That is a finding to report, and no mistake."""

    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(reason)
        self.status = status


@dataclass(frozen=True)
class Sample:
    """A row per model. `task` is all 0 where tasks have no effect of their own."""

    y: Floats
    x: Floats  # a column per predictor
    family: Codes
    task: Codes
    unfit: NoFit | None = None  # why the readings behind `y` can support no fit at all

    def where(self, keep: NDArray[np.bool_]) -> Self:
        return replace(
            self, y=self.y[keep], x=self.x[keep], family=self.family[keep], task=self.task[keep]
        )


@dataclass(frozen=True)
class Line:
    """The fixed effects, which are all that is known of a family outside the fit."""

    coefficients: Floats
    intercepts: dict[int, float]  # by task

    @property
    def intercept(self) -> float:
        """The mean over tasks, which also serves a task outside the fit."""
        return float(np.mean(list(self.intercepts.values())))

    def predict(self, sample: Sample) -> Floats:
        mean = self.intercept
        intercepts = np.array([self.intercepts.get(task, mean) for task in sample.task.tolist()])
        return np.asarray(intercepts + sample.x @ self.coefficients)


@dataclass(frozen=True)
class MixedFit:
    line: Line
    family_variance: float
    residual_variance: float
    marginal_r2: float
    status: Status = "ok"
    reason: str = ""


def fit(sample: Sample) -> MixedFit:
    """The REML fit with its variances. It is singular where one of them lies at a boundary."""
    model = _Model(sample)
    likelihood = model.likelihood
    ratios = likelihood.best_ratios(reml=True)
    ratio, estimates = ratios.item(), likelihood.estimates(ratios)
    fitted = model.design @ estimates[0]
    residual = _residual_squares(model.y - fitted, sample.family, ratio)
    residual /= len(fitted) - model.design.shape[1]
    reason = ""
    if likelihood.exact()[0]:
        reason = "the line fits exactly, which leaves no variance to share out"
    elif likelihood.singletons[0]:
        reason = "each family has one model, so its variance cannot be told from the residual"
    elif ratio == 0:
        reason = "the family variance is estimated as zero"
    elif np.log(ratio) > _LOG_RATIOS[-1] - 0.5:
        reason = "the residual variance is estimated as zero"
    explained = float(np.var(fitted, ddof=1))
    total = explained + (1 + ratio) * residual
    r2 = explained / total if total > _NO_VARIANCE else 0.0
    (line,) = model.lines(estimates)
    return MixedFit(line, ratio * residual, residual, r2, "singular" if reason else "ok", reason)


def _residual_squares(residuals: Floats, family: Codes, ratio: float) -> float:
    """e'V⁻¹e, as the scatter within families plus their weighted means."""
    _, codes, sizes = np.unique(family, return_inverse=True, return_counts=True)
    means = np.bincount(codes, residuals) / sizes
    within = np.sum((residuals - means[codes]) ** 2)
    return float(within + np.sum(means**2 * sizes / (1 + ratio * sizes)))


def fit_lines(sample: Sample, kept: NDArray[np.bool_] | None = None) -> list[Line]:
    """The REML line of each row of `kept`, which marks the models of some whole families."""
    model = _Model(sample, kept)
    return model.lines(model.likelihood.estimates(model.likelihood.best_ratios(reml=True)))


def aic(sample: Sample) -> float | None:
    """Akaike's criterion of the maximum-likelihood fit, or None where the line is exact."""
    model = _Model(sample)
    likelihood, (n, columns) = model.likelihood, model.design.shape
    if likelihood.exact()[0]:
        return None
    deviance = likelihood.deviance(likelihood.best_ratios(reml=False)[:, None], reml=False).item()
    return float(deviance + n * (1 + np.log(2 * np.pi / n)) + 2 * (columns + 2))


def require_enough(sample: Sample, coefficients: int) -> None:
    if sample.unfit:
        raise NoFit(sample.unfit.status, str(sample.unfit))
    models, families = len(sample.y), np.count_nonzero(np.bincount(sample.family))
    if families < MIN_FAMILIES:
        held = "there is one family" if families == 1 else f"there are {families} families"
        raise NoFit("too_few_families", f"{held}, and a fit needs {MIN_FAMILIES}")
    if models < coefficients + 2:
        raise NoFit(
            "too_few_models", f"{models} models are too few for a fit that needs {coefficients + 2}"
        )


class _Model:
    """A sample, centred and with a column for each task, and its likelihood on each subset."""

    def __init__(self, sample: Sample, kept: NDArray[np.bool_] | None = None) -> None:
        kept = np.ones((1, len(sample.y)), bool) if kept is None else kept
        for subset in map(sample.where, kept):
            require_enough(subset, coefficients=sample.x.shape[1] + len(set(subset.task.tolist())))
            if np.any(np.ptp(subset.x, axis=0) < 1e-9):
                raise NoFit("constant", "the predictor is constant")
        self.tasks = np.unique(sample.task)
        self.x_mean, self.y_mean = sample.x.mean(axis=0), sample.y.mean()
        self.y = sample.y - self.y_mean
        self.design = np.column_stack([sample.x - self.x_mean, sample.task[:, None] == self.tasks])
        self.likelihood = _Likelihood(self.design, self.y, sample.family, kept)
        if self.likelihood.collinear():
            raise NoFit("collinear", "the predictor cannot be told from the task or another term")

    def lines(self, estimates: Floats) -> list[Line]:
        slopes, intercepts = np.split(estimates, [len(self.x_mean)], axis=1)
        intercepts = intercepts + self.y_mean - (slopes @ self.x_mean)[:, None]
        present = ~self.likelihood.absent[:, len(self.x_mean) :]
        return [
            Line(own, dict(zip(self.tasks[has].tolist(), levels[has].tolist(), strict=True)))
            for own, levels, has in zip(slopes, intercepts, present, strict=True)
        ]


class _Likelihood:
    """The likelihood of each subset. `kept` has a row per subset, and drops families whole."""

    def __init__(
        self, design: Floats, y: Floats, family: NDArray[np.intp], kept: NDArray[np.bool_]
    ) -> None:
        _, first, family, sizes = np.unique(
            family, return_index=True, return_inverse=True, return_counts=True
        )
        both = np.column_stack([design, y])
        means = np.column_stack([np.bincount(family, column) for column in both.T]) / sizes[:, None]
        self._sizes = np.unique(sizes)
        of_size = kept[:, None, first] & (sizes == self._sizes[:, None])
        self._counts = of_size.sum(axis=2)  # subset, size
        self._between = np.tensordot(of_size, _outer(means), 1)
        self._within = np.tensordot(kept, _outer(both - means[family]), 1)
        # A term that a subset lacks, such as another task's effect, is held at zero.
        self.absent = ~(kept @ (design != 0))
        terms = np.arange(design.shape[1])
        self._within[:, terms, terms] += self.absent
        self.models = kept.sum(axis=1)
        self.terms = design.shape[1] - self.absent.sum(axis=1)
        self.singletons = self._counts.sum(axis=1) == self.models
        self._design, self._y, self._kept = design, y, kept

    def collinear(self) -> bool:
        spectrum = np.linalg.eigvalsh(
            self._scatter(np.zeros((len(self.models), 1)))[:, 0, :-1, :-1]
        )
        return bool(np.any(spectrum[:, 0] < 1e-13 * spectrum[:, -1]))

    def exact(self) -> NDArray[np.bool_]:
        """For each subset, whether a plain regression leaves nothing unexplained."""
        residuals = self._y - self.estimates(np.zeros(len(self.models))) @ self._design.T
        return np.asarray((residuals**2 * self._kept).sum(axis=1) < _NO_VARIANCE * self.models)

    def estimates(self, ratios: Floats) -> Floats:
        """The fixed effects of each subset, at its own ratio."""
        scatter = self._scatter(ratios[:, None])[:, 0]
        return np.asarray(np.linalg.solve(scatter[:, :-1, :-1], scatter[:, :-1, -1:])[..., 0])

    def deviance(self, ratios: Floats, reml: bool) -> Floats:
        """−2 log-likelihood, less a constant, for a row of ratios to each subset."""
        scatter = self._scatter(ratios)
        log_design = np.linalg.slogdet(scatter[..., :-1, :-1]).logabsdet
        log_residual = np.linalg.slogdet(scatter).logabsdet - log_design
        log_covariance = (np.log1p(ratios[..., None] * self._sizes) * self._counts[:, None]).sum(2)
        freedom = self.models - reml * self.terms
        return np.asarray(freedom[:, None] * log_residual + log_covariance + reml * log_design)

    def best_ratios(self, reml: bool) -> Floats:
        """The likeliest variance ratios: a scan from 0, finer scans, and then a parabola.

        A scan cannot stop short of the optimum or miss the boundary, as a gradient method can.
        """
        subsets, step = np.arange(len(self.models)), _LOG_RATIOS[1] - _LOG_RATIOS[0]
        with np.errstate(invalid="ignore", divide="ignore"):  # an exact line has no likelihood
            deviances = self.deviance(np.exp(np.tile(_LOG_RATIOS, (len(subsets), 1))), reml)
            at_zero, best = deviances[:, 0], _LOG_RATIOS[deviances.argmin(axis=1)]
            for _ in range(_ZOOMS):
                deviances = self.deviance(np.exp(best[:, None] + step * _ZOOM), reml)
                index = deviances.argmin(axis=1).clip(1, len(_ZOOM) - 2)
                best, step = best + step * _ZOOM[index], step * (_ZOOM[1] - _ZOOM[0])
            left, middle, right = (deviances[subsets, index + side] for side in (-1, 0, 1))
            vertex = (left - right) / (2 * (left - 2 * middle + right))
            best = np.minimum(best + step * np.nan_to_num(vertex).clip(-1, 1), _LOG_RATIOS[-1])
            boundary = (best <= _LOG_RATIOS[0]) | (at_zero - middle < 1e-6)
        return np.where(boundary | self.exact() | self.singletons, 0.0, np.exp(best))

    def _scatter(self, ratios: Floats) -> Floats:
        weights = self._sizes / (1 + ratios[..., None] * self._sizes)
        between = weights @ self._between.reshape(*self._counts.shape, -1)
        return np.asarray(self._within[:, None] + between.reshape(*ratios.shape, *self._shape))

    @property
    def _shape(self) -> tuple[int, ...]:
        return tuple(self._within.shape[1:])


def _outer(rows: Floats) -> Floats:
    return rows[:, :, None] * rows[:, None, :]
