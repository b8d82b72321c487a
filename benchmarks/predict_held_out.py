"""The cost predictor's error on families that had no part in choosing or fitting it.

MACs alone, as a line through the logarithms, stand beside it on the same folds.

    python -m benchmarks.predict_held_out [CAMPAIGN]
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd

from opjoule.analysis.cost_model import outcomes_in, read_one_rig
from opjoule.costs.fitting import held_out_table
from opjoule.records.campaign import Campaign, find_campaigns, open_campaign

ERROR_TARGET, COVERAGE_TARGET = 0.10, 0.80
STUDY_CAMPAIGN = Path("artifacts/campaigns/host")


def campaign_in(folder: Path) -> Campaign:
    return open_campaign(next(iter(find_campaigns(folder)), folder))


def latencies(campaign: Campaign) -> pd.DataFrame:
    """A row for each model, whose `value` is the geometric mean of its valid trials."""
    outcomes = outcomes_in(read_one_rig([campaign.folder]))
    return outcomes.rename(columns={"latency_s": "value"}).dropna(subset="value")


def macs_alone(known: pd.DataFrame, macs: pd.Series) -> pd.Series:
    line = np.polyfit(np.log(known["macs"]), np.log(known["value"]), 1)
    return pd.Series(np.exp(np.polyval(line, np.log(macs.clip(lower=1)))), macs.index)


def score(label: str, operators: pd.DataFrame, outcomes: pd.DataFrame) -> pd.Series:
    started_s = time.process_time()
    table = held_out_table(operators, outcomes)
    seconds = time.process_time() - started_s
    study = outcomes.set_index("model").loc[table.index]
    baseline = pd.concat(
        macs_alone(study[study["family"] != family], rows["macs"])
        for family, rows in study.groupby("family")
    )
    errors = (table["predicted"] / study["value"] - 1).abs()
    print(
        f"{label}: median error {errors.median():.1%}, "
        f"MACs alone {(baseline / study['value'] - 1).abs().median():.1%}; intervals hold "
        f"{study['value'].between(table['low'], table['high']).mean():.0%} of {len(study)}, "
        f"at a median factor of {(table['high'] / table['predicted']).median():.2f}; "
        f"{seconds:.1f} s"
    )
    return errors.groupby(study["family"]).median()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("campaign", type=Path, nargs="?", default=STUDY_CAMPAIGN)
    campaign = campaign_in(parser.parse_args().campaign)
    print(f"Targets, int8: error at most {ERROR_TARGET:.0%}; intervals hold {COVERAGE_TARGET:.0%}")
    for precision, outcomes in latencies(campaign).groupby("precision"):
        operators = campaign.operators[campaign.operators["precision"] == precision]
        by_family = score(f"{precision}, a family left out", operators, outcomes)
        print("  " + ", ".join(f"{family} {error:.0%}" for family, error in by_family.items()))
        twins = outcomes.assign(family=outcomes["architecture"])
        score(f"{precision}, its twin for the other task too", operators, twins)
        study = outcomes[outcomes["role"] != "calibration"]
        score(f"{precision}, with no calibration graphs", operators, study)


if __name__ == "__main__":
    main()
