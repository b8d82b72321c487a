"""Which model is cheapest for its accuracy, and what does it cost to take the fewest MACs?"""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from opjoule.analysis.questions.strata import Stratum


@dataclass(frozen=True)
class AccuracyChoice:
    """The waste of choosing by MACs, with each accuracy that a model reaches as the target.

    A waste is the outcome of the model with fewest MACs over that of the cheapest one, less 1,
    where both reach the target. Models recur across targets, so this describes and does not test.
    """

    rig: str
    precision: str
    outcome: str
    task: str
    metric: str
    n_models: int
    targets: int
    wasteful_targets: int
    mean_waste: float  # over all targets
    median_waste: float | None  # over the wasteful ones
    worst_waste: float | None
    worst_target: float | None
    worst_chosen: str | None
    worst_cheapest: str | None
    rows: pd.DataFrame = field(repr=False)  # the models, with `accuracy` and any interval
    steps: pd.DataFrame = field(repr=False)  # target, chosen, cheapest, and the waste


def accuracy_choices(
    strata: list[Stratum], quality: pd.DataFrame | None = None
) -> list[AccuracyChoice]:
    """Each task's choice, by the study's quality table or else the models' `accuracy` column.

    A score on stand-in data means nothing, and is never used.
    """
    return [
        _choice(stratum, task, rows)
        for stratum in strata
        for task, rows in _scored(stratum, quality).groupby("task")
        if len(rows) > 1
    ]


def _scored(stratum: Stratum, quality: pd.DataFrame | None) -> pd.DataFrame:
    rows = stratum.rows
    if quality is None or quality.empty:
        rows = rows.assign(accuracy=rows.get("accuracy", np.nan), metric="accuracy")
    else:
        real = quality["primary"].astype(bool) & ~quality["standin"].astype(bool)
        own = quality[real & (quality["stage"] == stratum.precision)]
        names = {"value": "accuracy", "low": "accuracy_low", "high": "accuracy_high"}
        scores = own.reindex(columns=["model", "metric", *names]).rename(columns=names)
        rows = rows.drop(columns=scores.columns[1:], errors="ignore").merge(scores, on="model")
    return rows.dropna(subset="accuracy")


def _choice(stratum: Stratum, task: str, rows: pd.DataFrame) -> AccuracyChoice:
    steps = _steps(rows)
    wasteful = steps[steps["waste"] > 1e-9]
    worst = wasteful.loc[wasteful["waste"].idxmax()] if len(wasteful) else {}
    return AccuracyChoice(
        rig=stratum.rig,
        precision=stratum.precision,
        outcome=stratum.outcome,
        task=task,
        metric=rows["metric"].iloc[0],
        n_models=len(rows),
        targets=len(steps),
        wasteful_targets=len(wasteful),
        mean_waste=float(steps["waste"].mean()),
        median_waste=float(wasteful["waste"].median()) if len(wasteful) else None,
        worst_waste=worst.get("waste"),
        worst_target=worst.get("target"),
        worst_chosen=worst.get("chosen"),
        worst_cheapest=worst.get("cheapest"),
        rows=rows,
        steps=steps,
    )


def _steps(rows: pd.DataFrame) -> pd.DataFrame:
    """Lowers the target one model at a time. A tie in MACs goes to the cheaper, in MACs' favour."""
    ranked = rows.sort_values("accuracy", ascending=False, kind="stable")
    models = list(ranked[["model", "macs", "log_value", "accuracy"]].itertuples())
    chosen = cheapest = models[0]
    steps = {}
    for model in models:
        chosen = min(chosen, model, key=lambda each: (each.macs, each.log_value))
        cheapest = min(cheapest, model, key=lambda each: each.log_value)
        waste = np.expm1(chosen.log_value - cheapest.log_value)
        steps[model.accuracy] = model.accuracy, chosen.model, cheapest.model, waste
    return pd.DataFrame(reversed(steps.values()), columns=["target", "chosen", "cheapest", "waste"])
