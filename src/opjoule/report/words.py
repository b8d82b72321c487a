"""How the report names things and writes numbers, and which word a miss deserves."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from statistics import median
from typing import NamedTuple

from opjoule.analysis.evidence import Evidence
from opjoule.analysis.findings import LATENCY, Findings, Located, Misses
from opjoule.analysis.questions.q3_predictors import ADDITIVE, PER_OPERATOR, WITH_ACTIVATIONS
from opjoule.analysis.questions.strata import Stratum
from opjoule.analysis.settings import PAPERS_PAIRS
from opjoule.analysis.statistics import Interval
from opjoule.analysis.suspect_readings import setup_name
from opjoule.common.text import joined
from opjoule.common.units import OUTCOME_NAMES, OUTCOME_UNITS, si_prefix, si_text

ROUGH_ERROR = 0.5  # a median miss above it is poor, and one within the margin is good
WEAK_CORRELATION = 0.5  # below it, a small miss only shows that the models all cost alike

_PREDICTORS = {
    "macs": "MACs",
    "flops": "FLOPs",
    "bops": "BOPs",
    "byte_access_proxy": "the byte-access proxy",
    "latency_s": "latency",
    WITH_ACTIVATIONS: "MACs plus activation bytes",
    ADDITIVE: "a price per MAC and per byte",
    PER_OPERATOR: "the cost model",
    "kernel_cycles": "the kernel model",
}
_TASKS = {
    "cifar10": "CIFAR-10",
    "speech_commands": "Speech Commands",
    "vww": "VWW-style",
    "toycar": "ToyCar",
}


def predictor_name(predictor: str) -> str:
    return _PREDICTORS.get(predictor, predictor.replace("_", " "))


def task_name(task: str) -> str:
    return _TASKS.get(task, task)


def outcome_name(outcome: str, evidence: Evidence) -> str:
    """An outcome's name. A table does not say whether idle power was taken off its energy."""
    name = "energy" if evidence.tables and outcome == "energy_j" else OUTCOME_NAMES[outcome]
    return f"simulated {name}" if evidence.simulated else name


def rig_name(rig: str, evidence: Evidence) -> str:
    return evidence.rig_names.get(rig, rig)


def credit_of(rig: str, evidence: Evidence) -> str:
    return evidence.rig_credits.get(rig, evidence.credit)


def setup_of(finding: Located, evidence: Evidence) -> str:
    return setup_name(rig_name(finding.rig, evidence), finding.precision)


def stratum_name(finding: Located, evidence: Evidence) -> str:
    """A stratum's label in the data of `dvc plots`."""
    return (
        f"{setup_name(finding.rig, finding.precision)}: {outcome_name(finding.outcome, evidence)}"
    )


def unit_for(outcome: str, typical: float) -> tuple[str, float]:
    """The unit in which `typical` reads well, and its size in SI."""
    prefix, size = si_prefix(typical)
    return prefix + OUTCOME_UNITS[outcome], size


def quantity(value: float, outcome: str) -> str:
    return si_text(value, OUTCOME_UNITS[outcome]) if value else "0"


def number(value: float, decimals: int = 2) -> str:
    """A number, with more decimals if it would otherwise pass for zero."""
    if 1e-6 < abs(value) < 10**-decimals:
        decimals = -_exponent(value)
    return f"{value:z,.{decimals}f}".replace("-", "−")


def p_value(p: float) -> str:
    return f"{p:#.2g}"


def percent(share: float) -> str:
    return number(100 * share, 1 if 0 < abs(share) < 0.0995 else 0) + "%"


def signed_percent(share: float) -> str:
    return "+" * (share > 0) + percent(share)


def times(ratio: float) -> str:
    decimals = 1 if ratio >= 10 else 2 if ratio >= 0.1 or ratio <= 0 else 1 - _exponent(ratio)
    return f"{ratio:,.{min(decimals, 9)}f}×"


def _exponent(value: float) -> int:
    return math.floor(math.log10(abs(value)))


def span(interval: Interval, write: Callable[[float], str]) -> str:
    return f"{write(interval[0])} to {write(interval[1])}"


def extent(values: Iterable[float], write: Callable[[float], str]) -> str:
    """The range of the values, or one figure where its ends read the same."""
    ordered = sorted(values)
    return " to ".join(dict.fromkeys([write(ordered[0]), write(ordered[-1])]))


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def slug(text: str, taken: set[str]) -> str:
    """A name that is safe for a file or an MLflow metric, and that joins `taken` as a new one."""
    base = name = re.sub(r"[^a-z0-9_]+", "-", text.lower()).strip("-")[:100] or "unnamed"
    copies = 1
    while name in taken:
        copies += 1
        name = f"{base}-{copies}"
    taken.add(name)
    return name


def listing(names: Iterable[str]) -> str:
    """Each name once, as in "a, b and c"."""
    return joined(list(dict.fromkeys(names)))


def share(value: float) -> str:
    """A setting as a percentage, with all its digits."""
    return f"{100 * value:g}%"


def subject(findings: Findings) -> str:
    """What the verdicts are about."""
    name = "energy" if findings.has_energy else outcome_name(LATENCY, findings.evidence)
    return "simulated energy" if name == "energy" and findings.evidence.simulated else name


def pair_sides(evidence: Evidence) -> tuple[str, str]:
    """What a pair's first and second models are called."""
    papers = evidence.settings.pairs == PAPERS_PAIRS
    papers &= all(each.setting != "pairs" for each in evidence.departures)
    return ("standard", "depthwise") if papers else ("first", "second")


def details(findings: Findings, word: Callable[[Stratum, Evidence], str]) -> dict[str, str]:
    """A sentence for each featured rig and precision, about the outcome that leads there."""
    return {
        setup_of(each, findings.evidence): word(each, findings.evidence)
        for each in findings.shown(findings.leading)
    }


def grade(misses: Misses, margin: float) -> str:
    """How well MACs predict."""
    if misses.macs > ROUGH_ERROR or misses.correlation < WEAK_CORRELATION:
        return "poorly"
    return "only roughly" if misses.macs > margin else "well"


def clearly_below(error: float, other: float) -> bool:
    """Whether an error is lower by a fifth and by a percentage point. This is no test."""
    return error < min(0.8 * other, other - 0.01)


def typical_miss(misses: Misses) -> str:
    spread = extent([misses.lowest, misses.highest], percent)
    by_rig = f" (from {spread}, by rig and precision)" * (spread != percent(misses.lowest))
    return f"a median of {percent(misses.macs)}{by_rig}"


class Loss(NamedTuple):
    place: Located
    usual: float | None
    worst: float | None
    chosen: str | None  # the worst choice, and the model that was cheaper
    better: str | None


def excess(findings: Findings, losses: Sequence[Loss]) -> str:
    """What a wrong choice costs, typically and at worst."""
    usual = median(each.usual for each in losses if each.usual)
    worst = max(losses, key=lambda each: each.worst or 0)
    return (
        f"That model typically takes {percent(usual)} more {subject(findings)}, and at worst "
        f"{percent(worst.worst or 0)} more ({worst.chosen} in place of {worst.better})"
        f"{on_rig(findings, worst.place)}."
    )


def on_rig(findings: Findings, extreme: Located) -> str:
    """Where an extreme was found, so that it does not pass for that of every rig."""
    return f", on {setup_of(extreme, findings.evidence)}" * (len(findings.answering) > 1)


def estimate(value: float, interval: Interval | None, confidence: float) -> str:
    """A number with its interval, to as many decimals as that needs."""
    decimals = 3 if interval and interval[1] - interval[0] < 0.02 else 2
    ends = interval_text(interval, confidence, lambda end: number(end, decimals))
    return f"{number(value, decimals)} {ends}"


def interval_text(
    interval: Interval | None, confidence: float, write: Callable[[float], str]
) -> str:
    if interval is None:
        return "(no interval)"
    return f"({100 * confidence:g}% interval {span(interval, write)})"
