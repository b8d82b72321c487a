"""Readings that should make a reader doubt the answers: outliers, and energies lost in noise."""

import numpy as np
import pandas as pd

from opjoule.analysis.evidence import AIDS, UNIT, Evidence, clear_of_noise
from opjoule.analysis.mixed import NoFit
from opjoule.common.notices import Notice
from opjoule.common.units import OUTCOME_NAMES, OUTCOMES

STRAY_FACTOR = 10
_STRAY_MODEL_FACTOR = 30  # a family's models differ far more than a model's trials
# Below this scatter of logs a reading lies four standard deviations above zero, so one that is not
# above zero is a slip or a placeholder. Leaving that out biases nothing.
_CLEAR_SCATTER = 0.25
_NAMED = 3
_NEXT_STEPS = {
    "in_noise": "Measure for longer, or use gross energy.",
    "constant": "Check that the right column is read, and the meter's range.",
}


def check_readings(evidence: Evidence) -> list[Notice]:
    """At most one warning for each rig, precision and outcome."""
    notices = []
    for outcome in OUTCOMES:
        name, strays = OUTCOME_NAMES[outcome], _strays(evidence.trials, outcome)
        reduced = evidence.reduced(outcome)
        for key, rows in reduced[~reduced["role"].isin(AIDS)].groupby(["rig", "precision"]):
            factors: dict[str, float] = {}
            if unfit := why_unfit(rows, outcome):
                code: str = unfit.status
                text = f"nothing is fitted to {name}, because {unfit}. {_NEXT_STEPS[code]}"
            elif factors := strays.get(key, {}):
                code = "stray_trial"
                text = (
                    f"a trial's {name} is far from its model's other trials: {_named(factors)}. "
                    "Such outliers still count. Check their unit, or mark them invalid in `status`."
                )
            elif factors := _stray_models(rows):
                code = "stray_model"
                text = (
                    f"a model's {name} is further from its family's than its MACs can explain: "
                    f"{_named(factors)}. Such outliers still count. Check their unit."
                )
            else:
                continue
            sentence = f"{setup_name(*key)}: {text}"
            notices.append(Notice(code, sentence, rig=key[0], outcome=outcome, factors=factors))
    return notices


def why_unfit(rows: pd.DataFrame, outcome: str) -> NoFit | None:
    """Why no line may be fitted to one stratum's reduced readings, if that is so."""
    if outcome == "energy_j" and (reason := _in_noise(rows)):
        return NoFit("in_noise", reason)
    values = rows["log_value"].dropna()
    if len(values) > 2 and np.ptp(values) < 1e-9:
        return NoFit(
            "constant", f"the outcome does not vary: all {len(values):,} models read the same"
        )
    return None


def _in_noise(rows: pd.DataFrame) -> str:
    """Why a meter's noise would bend the slope, or nothing.

    That noise is as large for a small net energy as for a large one. Where it takes readings to
    zero or below, the rest read high. That bias grows with the share lost, and an interval shrinks
    with the root of the readings, so the loss is weighed against that root. Where it only takes
    them near zero, their logarithms read low.
    """
    lost = int(rows["not_positive"].sum())
    readings = lost + int(rows["trials"].sum())
    if lost > max(1, 0.1 * np.sqrt(readings)) and _small_models_scatter(rows) > _CLEAR_SCATTER:
        return (
            f"{lost:,} of {readings:,} net energies are zero or negative, and without them the "
            "smallest models read high, which would bias the slope"
        )
    spreads = rows.sort_values("macs")["log_sd"].dropna().to_numpy()
    if third := len(spreads) // 3:
        # Medians, so that one stray trial does not pass for noise.
        small, large = np.median(spreads[:third]), np.median(spreads[-third:])
        if third > 2 and small > max(_CLEAR_SCATTER, 2 * large):
            return (
                f"the smallest models' net energies scatter by {small:.0%}, far more than the "
                "largest models', which would bias the slope"
            )
    return ""


def _small_models_scatter(rows: pd.DataFrame) -> float:
    """The scatter of a log about its family's line, in the third of models with fewest MACs."""
    rows = rows[rows["trials"] > 0]
    if len(rows) < 3:
        return np.inf
    logs = pd.DataFrame({"x": np.log(rows["macs"].astype(float)), "y": rows["log_value"]})
    # The only model of a family has no line of its own, and is compared with all such models.
    families = rows["family"].where(rows["family"].duplicated(keep=False), "")
    x, y = (logs - logs.groupby(families).transform("mean")).to_numpy().T
    residuals = y - x * np.linalg.lstsq(x[:, None], y, rcond=None)[0]
    # A line through a family's few surviving models lies close to them, whatever the noise.
    leverage = 1 / families.map(families.value_counts()).to_numpy() + x**2 / max(x @ x, 1e-9)
    variances = residuals**2 / np.maximum(1 - leverage, 1e-9)
    variances += rows["log_sd"].fillna(0).to_numpy() ** 2
    return float(np.sqrt(variances[logs["x"] <= logs["x"].quantile(1 / 3)].mean()))


def _strays(trials: pd.DataFrame, outcome: str) -> dict[tuple[str, str], dict[str, float]]:
    """How far stray trials lie from their models' others, by rig, precision and model."""
    # In the noise, net energies differ by any factor. `why_unfit` and the limit speak of those.
    faint = trials.reindex(columns=["below_detection", "not_positive"]).eq(True).any(axis="columns")
    units = trials.groupby(UNIT).ngroup()
    noisy = faint.groupby(units).transform("any") & (outcome == "energy_j")
    logs = np.log(trials[outcome].astype(float)).mask(noisy).dropna()
    fellows = logs.groupby(units)
    # Of two trials that disagree, either may be wrong, and the higher is named.
    usual = fellows.transform("median").where(
        fellows.transform("size") > 2, fellows.transform("min")
    )
    factors = np.exp(logs - usual)
    strays = trials.loc[logs.index, UNIT].assign(factor=factors)
    strays = strays[(factors > STRAY_FACTOR) | (factors < 1 / STRAY_FACTOR)]
    return {
        key: dict(zip(rows["model"], rows["factor"], strict=True))
        for key, rows in strays.groupby(["rig", "precision"])
    }


def _stray_models(reduced: pd.DataFrame) -> dict[str, float]:
    """Models far from their family's median both in value and per MAC, so at any slope between."""
    rows = clear_of_noise(reduced[reduced["macs"] > 0])
    rows = rows[rows.groupby("family")["model"].transform("size") > 2]
    values = rows["log_value"]
    logs = pd.DataFrame({"whole": values, "per_mac": values - np.log(rows["macs"].astype(float))})
    gaps = logs - logs.groupby(rows["family"]).transform("median")
    least = gaps.min(axis="columns").clip(lower=0) + gaps.max(axis="columns").clip(upper=0)
    far = least.abs() > np.log(_STRAY_MODEL_FACTOR)
    return dict(zip(rows["model"][far], np.exp(least[far]), strict=True))


def _named(factors: dict[str, float]) -> str:
    def named(model: str, factor: float) -> str:
        size = float(f"{max(factor, 1 / factor):.2g}")
        return f"{model} ({size:,.0f} times {'higher' if factor > 1 else 'lower'})"

    return some([named(*each) for each in factors.items()])


def some(names: list[str]) -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more


def setup_name(rig: str, precision: str) -> str:
    return rig if precision == "unspecified" else f"{rig}, {precision.upper()}"
