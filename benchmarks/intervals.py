"""Do the intervals and question 3's test keep their stated levels?

Simulates seeded studies of the corpus's shape, and tables of eight families, with known truths.
An interval should hold the truth in 92 to 98% of studies, unless no figure is given, and at most
7% of studies may claim a memory effect that is not there.

    python -m benchmarks.intervals [FREEZE] [--studies 500] [--only DESIGN...]
"""

import argparse
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from opjoule.analysis.evidence import reduce_trials
from opjoule.analysis.questions.q1_macs import split_slopes, track
from opjoule.analysis.questions.q3_predictors import additive_costs, compare_with_activations
from opjoule.analysis.scope import Scope
from opjoule.analysis.statistics import Interval
from opjoule.analysis.suspect_readings import why_unfit
from opjoule.common.tables import read_own_table
from opjoule.records.campaign import open_campaign
from opjoule.records.freeze import PREDICTORS

SLOPE, FAMILY_SD, RESIDUAL_SD, SLOPE_SD = 0.8, 0.25, 0.05, 0.12
CONFIDENCE = 0.95


def simulate(
    corpus: pd.DataFrame,
    seed: int,
    slope_sd: float = 0.0,
    memory_share: float = 0.0,
    family_sd: float = FAMILY_SD,
    drawn_by: str = "family",
) -> pd.DataFrame:
    """One study. `memory_share` is the part of the median model's cost that activations cause.

    With `drawn_by` "architecture", both tasks' versions of a design deviate alike.
    """
    rng = np.random.default_rng(seed)
    family, names = pd.factorize(corpus[drawn_by])
    macs = corpus["macs"] / corpus["macs"].median()
    activations = corpus["activation_bytes"] / corpus["activation_bytes"].median()
    slopes = rng.normal(SLOPE, slope_sd, len(names))[family]
    cost = (1 - memory_share) * macs**slopes + memory_share * activations
    noise = rng.normal(0, family_sd, len(names))[family] + rng.normal(0, RESIDUAL_SD, len(corpus))
    return corpus.assign(log_value=np.log(cost) + noise)


def table(seed: int, growth: float = 4) -> pd.DataFrame:
    """Eight families of four sizes, whose bytes grow as the root of their MACs."""
    family, size = np.repeat(np.arange(8), 4), np.tile(np.arange(4), 8)
    macs = 1e6 * (1 + 0.25 * family) * growth**size
    width = np.random.default_rng([1, seed]).uniform(30, 45, 8)[family]
    return pd.DataFrame(
        {
            "model": [f"f{each}_{own}" for each, own in zip(family, size, strict=True)],
            "family": [f"f{each}" for each in family],
            "macs": macs,
            "activation_bytes": width * np.sqrt(macs),
        }
    )


def noisy_trials(seed: int, noise: float, repetitions: int = 5) -> pd.DataFrame:
    """Net energy proportional to MACs. `noise` is its SD, in units of the smallest model's."""
    trials = pd.concat([table(seed, growth=2)] * repetitions, ignore_index=True)
    errors = np.random.default_rng(seed).normal(0, noise, len(trials))
    return trials.assign(energy_j=1e-4 * (trials["macs"] / 1e6 + errors))


def noisy_slope(trials: pd.DataFrame) -> Interval | None:
    rows = reduce_trials(trials, "energy_j", ["model", "family", "macs"])
    scope = Scope(rows[rows["trials"] > 0], unfit=why_unfit(rows, "energy_j"))
    return track(scope, "macs", CONFIDENCE).slope_ci


def primary(rows: pd.DataFrame) -> Scope:
    scope = Scope.primary(rows)
    assert scope is not None, "the corpus has too few replicated families"
    return scope


def coverage(scopes: list[Scope]) -> float:
    """A study with no interval counts as a miss."""
    intervals = [track(scope, "macs", CONFIDENCE).slope_ci for scope in scopes]
    return float(np.mean([bool(ci and ci[0] <= SLOPE <= ci[1]) for ci in intervals]))


def claims(scopes: list[Scope]) -> tuple[float, float]:
    """How often the test, and how often AIC, favours activation bytes."""
    tests = [compare_with_activations(scope, CONFIDENCE) for scope in scopes]
    by_test = np.mean([test.verdict == "better" for test in tests])
    return float(by_test), float(np.mean([(test.aic_change or 0) < 0 for test in tests]))


def tally(results: Iterable[tuple[Interval | None, float]]) -> str:
    """Of intervals, each with its truth."""
    held = [ci and ci[0] <= truth <= ci[1] for ci, truth in results]
    given = [each for each in held if each is not None]
    share = f"; {np.mean(given):.1%} of those hold the truth" if given else ""
    return f"{len(given)} of {len(held)} give an interval{share}"


def show_slope_and_test(corpus: pd.DataFrame, seeds: range) -> None:
    for drawn_by in ("family", "architecture"):
        for slope_sd in (0.0, SLOPE_SD):
            studies = [simulate(corpus, seed, slope_sd, drawn_by=drawn_by) for seed in seeds]
            for fit, scope in {"primary": primary, "plain": Scope}.items():
                scopes = [scope(rows) for rows in studies]
                by_test, by_aic = claims(scopes)
                print(
                    f"effects by {drawn_by}, slope SD {slope_sd}, {fit} fit: the slope's interval "
                    f"holds {coverage(scopes):.1%}; false memory effects {by_test:.1%} "
                    f"(by AIC {by_aic:.1%})"
                )


def show_power(corpus: pd.DataFrame, seeds: range) -> None:
    for family_sd in (0.1, FAMILY_SD):
        for share in (0.25, 0.5):
            power, _ = claims([primary(simulate(corpus, s, 0, share, family_sd)) for s in seeds])
            print(f"activations {share:.0%} of the cost, family SD {family_sd}: power {power:.1%}")


def show_byte_cost(corpus: pd.DataFrame, seeds: range) -> None:
    for name, family_sd in (("table", 0), ("table", 0.1), ("corpus", 0.1), ("corpus", FAMILY_SD)):
        for share in (0, 0.4):
            results, shown = [], []
            for seed in seeds:
                models = corpus if name == "corpus" else table(seed)
                rows = simulate(models, seed, 0, share, family_sd)
                costs = additive_costs((primary if name == "corpus" else Scope)(rows), CONFIDENCE)
                truth = share / models["activation_bytes"].median()
                results.append((costs.per_activation_byte_ci if costs else None, truth))
                shown.append(bool(costs and costs.byte_cost_shown))
            print(
                f"byte cost, {name}, family SD {family_sd}, {share:.0%} of the cost: "
                f"{tally(results)}; claimed in {np.mean(shown):.1%}"
            )


def show_noise(_: pd.DataFrame, seeds: range) -> None:
    for trials, levels in {5: (0.2, 0.4, 0.6, 0.8, 1.5, 5), 1: (0.5, 1.5, 5)}.items():
        for noise in levels:
            slopes = tally((noisy_slope(noisy_trials(seed, noise, trials)), 1) for seed in seeds)
            print(f"slope from {trials} trials, noise {noise} × the smallest net energy: {slopes}")


def show_between(models: pd.DataFrame, seeds: range) -> None:
    corpus = models[models["role"] != "calibration"]
    for name, rows, scope in [
        ("primary fit", corpus, primary),
        ("plain fit", corpus, Scope),
        ("with calibration graphs", models[models["macs"] > 0], Scope),
    ]:
        fits = (split_slopes(scope(simulate(rows, seed)), CONFIDENCE) for seed in seeds)
        print(f"slope between families, {name}: {tally((f.between_ci, SLOPE) for f in fits)}")


DESIGNS = {
    "slope": show_slope_and_test,
    "power": show_power,
    "byte-cost": show_byte_cost,
    "noise": show_noise,
    "between": show_between,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("freeze", nargs="?", type=Path, default=Path("artifacts/freeze"))
    parser.add_argument("--studies", type=int, default=500)
    parser.add_argument("--only", nargs="+", choices=DESIGNS, default=list(DESIGNS))
    args = parser.parse_args()
    for design in args.only:
        if design == "between":  # the host's campaign has the calibration graphs too
            models = open_campaign(args.freeze.parent / "campaigns/host").models
        else:
            models = read_own_table(args.freeze / PREDICTORS)
        DESIGNS[design](models.query("precision == 'int8'"), range(args.studies))


if __name__ == "__main__":
    main()
