"""Question 2: does the platform change how an outcome rises with MACs?

Each model that ran on two rigs gives one log ratio. A fit to those ratios is the platform × log
MACs interaction, with all that a model has in common on both sides cancelled.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import combinations
from typing import Literal

import pandas as pd
from scipy.stats import kendalltau

from opjoule.analysis.questions.q1_macs import Tracking, track
from opjoule.analysis.questions.strata import Ratio, Stratum, log_ratios, mean_ratio
from opjoule.analysis.scope import Scope
from opjoule.analysis.statistics import side_of_zero, spearman


@dataclass(frozen=True)
class PlatformContrast:
    """Two rigs compared. Ratios are `second` over `first`, and slopes the difference."""

    first: str
    second: str
    precision: str
    outcome: str
    verdict: Literal["differs", "no_evidence", "untested"]
    level: Ratio
    plain: Tracking
    primary: Tracking | None
    spearman: float | None
    kendall: float | None
    rows: pd.DataFrame = field(repr=False)

    @property
    def lead(self) -> Tracking:
        return self.primary or self.plain


def compare_platforms(
    strata: list[Stratum], confidence: float, baselines: Collection[str] = ()
) -> list[PlatformContrast]:
    """Every two rigs that share models, or only the `baselines` and those after them."""
    contrasts = []
    for first, second in combinations(strata, 2):
        if baselines and first.rig not in baselines:
            continue
        alike = (first.precision, first.outcome) == (second.precision, second.outcome)
        if not alike or (rows := log_ratios(second, first)).empty:
            continue
        unfit = first.unfit or second.unfit
        plain = track(Scope(rows, unfit=unfit), "macs", confidence)
        scope = Scope.primary(rows, unfit)
        primary = track(scope, "macs", confidence) if scope else None
        interval = (primary or plain).slope_ci
        sides = rows["log_denominator"].to_numpy(), rows["log_numerator"].to_numpy()
        agreement = spearman(*sides)
        contrasts.append(
            PlatformContrast(
                first=first.rig,
                second=second.rig,
                precision=first.precision,
                outcome=first.outcome,
                verdict="untested"
                if interval is None
                else ("differs" if side_of_zero(interval) else "no_evidence"),
                level=mean_ratio(rows, confidence),
                plain=plain,
                primary=primary,
                spearman=agreement,
                kendall=None if agreement is None else float(kendalltau(*sides).statistic),
                rows=rows,
            )
        )
    return contrasts
