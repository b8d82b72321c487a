"""Scores the cost model on models that had no part in choosing or fitting it."""

import numpy as np
import pandas as pd

from opjoule.analysis.folds import folds
from opjoule.common.arrays import Floats
from opjoule.costs.fit import MIN_FAMILIES, Measurements, Rows, fit_costs

_COLUMNS = ["predicted", "low", "high"]
_MOST_FOLDS = 20  # past this many families, several are left out together


def held_out_table(operators: pd.DataFrame, outcomes: pd.DataFrame) -> pd.DataFrame:
    """`predicted`, `low` and `high` by model, from a fit that never saw the model's family.

    `outcomes` has model, family, role and value for one rig, precision and outcome, and `operators`
    their rows at that precision. Calibration graphs are learned from and not predicted, unless
    there is nothing else. The table is empty if too few families remain for a fit, and has no
    interval if too few remain for that.
    """
    outcomes = usable(operators, outcomes)
    table = np.full((len(outcomes), len(_COLUMNS)), np.nan)
    if outcomes["family"].nunique() > MIN_FAMILIES:
        data = Measurements.of(operators, outcomes)
        scored = (outcomes["role"] != "calibration").to_numpy(bool)
        scored = scored | ~scored.any()
        for fold in folds(data.families[scored], _MOST_FOLDS):
            left_out = np.isin(data.families, data.families[scored][fold])
            table[left_out & scored] = predict_from(data, ~left_out, left_out & scored)
    frame = pd.DataFrame(table, pd.Index(outcomes["model"]), _COLUMNS)
    return frame.dropna(subset="predicted")


def held_out_predictions(operators: pd.DataFrame, outcomes: pd.DataFrame) -> pd.Series:
    return held_out_table(operators, outcomes)["predicted"]


def usable(operators: pd.DataFrame, outcomes: pd.DataFrame) -> pd.DataFrame:
    """The outcomes that are above zero, and whose model's operators are known."""
    known = outcomes["model"].isin(operators["model"] if len(operators) else [])
    return outcomes[known & (outcomes["value"] > 0)]


def predict_from(data: Measurements, learned: Rows, asked: Rows) -> Floats:
    """A row of prediction, low and high for each of the models `asked`."""
    fit, terms = fit_costs(data, learned), data.work(asked)
    predicted = fit.predict(terms)
    interval = fit.interval(terms, data.sizes[asked])
    return np.column_stack([predicted, *(interval or 2 * [np.full_like(predicted, np.nan)])])
