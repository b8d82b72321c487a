"""Measurements in, a cost model out. Campaigns, tables and the shipped boards all come this way."""

from typing import Any

import numpy as np
import pandas as pd

from opjoule.costs.costs import Costs, Price
from opjoule.costs.fit import MIN_FAMILIES, Measurements, fit_costs
from opjoule.costs.held_out import held_out_predictions, usable
from opjoule.costs.model import OUTCOMES, CostModel
from opjoule.runtimes.litert import SIZES, Work


def fit(
    operators: pd.DataFrame, outcomes: pd.DataFrame, rig: str = "rig", **about: Any
) -> CostModel:
    """`outcomes` has model, precision, family, role and any of OUTCOMES, which may have gaps.

    `operators` has those models' rows, and `about` any other field of the cost model. A precision
    and outcome with fewer than MIN_FAMILIES families gets no costs.
    """
    costs: dict[str, dict[str, Costs]] = {}
    names = tuple(name for name in OUTCOMES if name in outcomes and outcomes[name].notna().any())
    families = outcomes.groupby("precision")["family"].nunique()
    for precision in families.sort_values(ascending=False, kind="stable").index:  # the best first
        own = operators[operators["precision"] == precision]
        for outcome in names:
            rows = outcomes[outcomes["precision"] == precision].rename(columns={outcome: "value"})
            rows = usable(own, rows)
            if rows["family"].nunique() >= MIN_FAMILIES:
                measured = own[own["model"].isin(rows["model"])]
                costs.setdefault(precision, {})[outcome] = _costs(measured, rows)
    return CostModel(rig, costs, names, **about)


def _costs(operators: pd.DataFrame, outcomes: pd.DataFrame) -> Costs:
    data = Measurements.of(operators, outcomes)
    fitted = fit_costs(data, np.ones(len(outcomes), bool))
    largest_shares, least, most = fitted.experience
    prices: dict[str, dict[str, Price]] = {}
    for (kind, unit), by_tile, share in zip(
        data.names, fitted.prices.T, largest_shares, strict=True
    ):
        prices.setdefault(kind, {})[unit] = Price(tuple(by_tile.tolist()), float(share))
    predicted = held_out_predictions(operators, outcomes)
    errors = (predicted / outcomes.set_index("model")["value"] - 1).abs().dropna()
    return Costs(
        prices=prices,
        tile_weights=tuple(fitted.tile_weights.tolist()),
        usual_width=fitted.usual_width,
        left_out_error=float(errors.median()) if len(errors) else None,
        models=len(outcomes),
        families=int(outcomes["family"].nunique()),
        operators=tuple(sorted(set(operators["operator"]))),
        kinds=tuple(sorted(set(Work.of(operators).kinds))),
        sizes={name: (int(a), int(b)) for name, a, b in zip(SIZES, least, most, strict=True)},
    )
