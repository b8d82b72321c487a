"""The whole analysis: every question is asked here, before anything is worded or drawn."""

from collections.abc import Collection, Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from statistics import median
from typing import Protocol, Self, TypeVar

import pandas as pd

from opjoule.analysis import health
from opjoule.analysis.corpus import describe_corpus
from opjoule.analysis.estimates import EstimateTables, find_estimates
from opjoule.analysis.evidence import Evidence
from opjoule.analysis.questions import accuracy, precision, q2_platforms, q4_pairs
from opjoule.analysis.questions.strata import Stratum, fit_strata
from opjoule.analysis.suspect_readings import check_readings
from opjoule.common.units import OUTCOMES

LATENCY = "latency_s"


class Located(Protocol):
    """Any finding about one outcome, on one rig at one precision."""

    @property
    def rig(self) -> str: ...

    @property
    def precision(self) -> str: ...

    @property
    def outcome(self) -> str: ...


Found = TypeVar("Found", bound=Located)


@dataclass(frozen=True)
class StudyTables:
    """What a study's other stages found."""

    validation: pd.DataFrame | None = None
    quality: pd.DataFrame | None = None
    estimates: EstimateTables | None = None


@dataclass(frozen=True)
class Misses:
    """How far MACs miss and what does best, as medians over rigs and precisions."""

    n_rigs: int
    macs: float
    lowest: float  # of the misses of MACs
    highest: float
    correlation: float  # of log outcome with log MACs
    rival: str | None  # the best other predictor that needs only the file
    rival_error: float | None
    latency_error: float | None  # where latency was recorded beside an energy


class Findings:
    """The answer to each question. Lists run through net energy, gross energy and latency.

    Of very many rigs, only the `featured` are drawn in full and compared with the others.
    """

    def __init__(
        self,
        evidence: Evidence,
        strata: list[Stratum],
        study: StudyTables = StudyTables(),  # it is frozen
        featured: Sequence[str] = (),
        warnings: Sequence[str] = (),
    ) -> None:
        self.evidence, self.quality = evidence, study.quality
        self.featured, self.warnings = featured, [*evidence.warnings, *warnings]
        self.notes = [*evidence.notes, *warnings]
        self._rest_on(strata)
        confidence = evidence.settings.confidence
        clear = [each for each in strata if not each.in_noise]
        clear_leads = [each for each in self.leading if not each.in_noise]

        # The questions. Those that concern one stratum at a time are asked by `fit_strata`.
        self.platforms = q2_platforms.compare_platforms(clear, confidence, featured)
        self.pairs = q4_pairs.pair_ratios(evidence, strata)
        self.near_pairs = [] if self.pairs else q4_pairs.near_pairs(clear_leads, evidence.settings)
        self.estimates = find_estimates(study.estimates, evidence) if study.estimates else None
        self.accuracy = accuracy.accuracy_choices(clear_leads, study.quality)
        self.precisions = precision.compare_precisions(clear, confidence)
        self.corpus = describe_corpus(evidence, self.pairs, study.validation)
        self.health = health.check_health(evidence)
        self.replicates = health.compare_replicates(evidence)
        self.undeployed = health.undeployed(evidence.sources)

    def _rest_on(self, strata: list[Stratum]) -> None:
        """Choose the strata that the verdicts rest on."""
        self.strata = strata
        self._lead_outcomes = {each.rig: each.outcome for each in reversed(strata)}
        self.has_energy = any(each.outcome != LATENCY for each in strata)
        self.leading = [each for each in strata if self.leads(each.rig, each.outcome)]
        self.answering = [each for each in self.leading if self.counts(each.outcome)]
        self.scored = [each for each in self.answering if "macs" in each.lead.held_out]
        self.misses = misses_of(self.scored) if self.scored else None

    def on(self, rigs: Collection[str]) -> Self:
        """The same findings about some rigs alone, for verdicts of their own."""
        part = copy(self)
        for name, found in vars(self).items():
            if isinstance(found, list) and found and hasattr(found[0], "rig"):
                setattr(part, name, [each for each in found if each.rig in rigs])
        part.platforms = [p for p in self.platforms if p.first in rigs and p.second in rigs]
        part._rest_on(part.strata)
        return part

    def features(self, rig: str) -> bool:
        return not self.featured or rig in self.featured

    def shown(self, found: Iterable[Found]) -> list[Found]:
        """Those of the findings that are about a featured rig."""
        return [each for each in found if self.features(each.rig)]

    def leads(self, rig: str, outcome: str) -> bool:
        """Whether this is the first outcome that the rig has, by which the report answers."""
        return self._lead_outcomes.get(rig) == outcome

    def counts(self, outcome: str) -> bool:
        """Whether an outcome has a say in the verdicts, as latency has only without energy."""
        return outcome != LATENCY or not self.has_energy

    @property
    def lead_platforms(self) -> list[q2_platforms.PlatformContrast]:
        """For each two rigs, their first shared outcome, in INT8 if both have it."""
        leads: dict[frozenset[str], q2_platforms.PlatformContrast] = {}
        for each in self.platforms:
            leads.setdefault(frozenset([each.first, each.second]), each)
        return list(leads.values())


def analyse(
    evidence: Evidence,
    outcomes: Sequence[str] = OUTCOMES,
    study: StudyTables = StudyTables(),  # it is frozen
) -> Findings:
    warnings = check_readings(evidence) + health.unbridged(evidence)
    return Findings(evidence, fit_strata(evidence, outcomes), study, warnings=warnings)


def having(strata: Sequence[Stratum], predictor: str) -> list[Stratum]:
    """The strata that scored a predictor on the same models as MACs, so that the two compare."""
    return [
        each
        for each in strata
        if predictor in (held_out := each.lead.held_out)
        and held_out[predictor].n_models == held_out["macs"].n_models
    ]


def typical_error(strata: Sequence[Stratum], predictor: str) -> float:
    return median(each.miss(predictor) for each in strata)


def misses_of(strata: list[Stratum]) -> Misses:
    errors = [each.miss() for each in strata]
    rivals = {
        name: typical_error(strata, name)
        for name in strata[0].lead.held_out
        if name not in ("macs", LATENCY) and len(having(strata, name)) == len(strata)
    }
    rival, timed = min(rivals, key=rivals.__getitem__, default=None), having(strata, LATENCY)
    return Misses(
        n_rigs=len({each.rig for each in strata}),
        macs=median(errors),
        lowest=min(errors),
        highest=max(errors),
        correlation=median(each.lead.macs.pearson_log or 0 for each in strata),
        rival=rival,
        rival_error=rivals[rival] if rival else None,
        latency_error=typical_error(timed, LATENCY) if timed else None,
    )
