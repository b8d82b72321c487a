"""What does INT8 save? Each other precision over INT8, beside what bit operations predict."""

from dataclasses import dataclass

from opjoule.analysis.questions.strata import Ratio, Stratum, log_ratios, mean_ratio

BOPS_RATIO = (32 * 32) / (8 * 8)


@dataclass(frozen=True)
class PrecisionContrast:
    """One precision over INT8."""

    rig: str
    outcome: str
    level: Ratio
    bops_ratio: float | None  # what bit operations predict, for the median model
    precision: str


def compare_precisions(strata: list[Stratum], confidence: float) -> list[PrecisionContrast]:
    int8 = {(each.rig, each.outcome): each for each in strata if each.precision == "int8"}
    contrasts = []
    for other in sorted(strata, key=lambda each: each.precision != "fp32"):
        base = int8.get((other.rig, other.outcome))
        if base and other.precision not in ("int8", "unspecified"):
            rows = log_ratios(other, base)
            if not rows.empty:
                level, bops = mean_ratio(rows, confidence), _bops_ratio(other, base)
                contrasts.append(
                    PrecisionContrast(other.rig, other.outcome, level, bops, other.precision)
                )
    return contrasts


def _bops_ratio(other: Stratum, int8: Stratum) -> float | None:
    """The ratio of bit operations, counted from the graphs where the precision leaves it open."""
    if other.precision == "fp32":
        return BOPS_RATIO
    above, below = (
        each.rows.set_index("model").reindex(columns=["bops"])["bops"] for each in (other, int8)
    )
    ratios = (above / below).dropna()
    return float(ratios.median()) if len(ratios) else None
