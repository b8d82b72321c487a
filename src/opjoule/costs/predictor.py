"""One campaign's cost model, under the names of release 0.1."""

import numpy as np
import pandas as pd

from opjoule.analysis.from_campaigns import gather
from opjoule.analysis.reduction import clear_of_noise, reduce_trials
from opjoule.costs.costs import OVERHEAD, Estimate
from opjoule.costs.from_evidence import cost_model_of, refuse_without_costs
from opjoule.costs.model import OUTCOMES, Prediction
from opjoule.graph.profile import Profile
from opjoule.records.campaign import Campaign

__all__ = ["OUTCOMES", "OVERHEAD", "Estimate", "Prediction", "Predictor", "measured_values"]


class Predictor:
    def __init__(self, campaign: Campaign) -> None:
        model = cost_model_of(gather([campaign], None, campaign.manifest.simulated))
        self._model = refuse_without_costs(model, str(campaign.folder))

    def predict(self, profile: Profile) -> Prediction:
        return self._model.predict(profile)


def measured_values(campaign: Campaign, outcome: str) -> pd.DataFrame:
    """A row per condition, whose `value` is the geometric mean of its valid trials."""
    key = ["model", "precision"]
    valid = campaign.trials[campaign.trials["status"] == "ok"]
    reduced = clear_of_noise(reduce_trials(valid, outcome, key))
    counted = campaign.models.merge(campaign.operators[key].drop_duplicates(), on=key)
    return counted.merge(reduced[key].assign(value=np.exp(reduced["log_value"])), on=key)
