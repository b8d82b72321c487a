"""The first screen: whether MACs predict, by how much they miss, what does better, and cautions.

A study opens with its own results. Only the paper's corpus, until it has measured energy, opens
with what others measured.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from opjoule.analysis.findings import LATENCY, Findings, Misses, having
from opjoule.analysis.published import Headline
from opjoule.analysis.questions.q3_predictors import ADDITIVE, PER_OPERATOR, WITH_ACTIVATIONS
from opjoule.analysis.questions.strata import Stratum
from opjoule.analysis.settings import AnalysisSettings
from opjoule.analysis.suspect_readings import setup_name
from opjoule.common.notices import Notice
from opjoule.common.text import joined
from opjoule.costs.operator_costs import POOR_FIT_ERROR
from opjoule.published.credit import MLCOMMONS_NOTICE, UNVERIFIED
from opjoule.report import draw, words
from opjoule.report.draw import Canvas
from opjoule.report.section import Figure, Section
from opjoule.report.sections import SECTIONS
from opjoule.report.sections.health import calibration_note
from opjoule.report.sections.methods import introduce_rigs
from opjoule.report.sections.q3_predictors import PREDICTED, calibration_sentence
from opjoule.report.words import capital, clearly_below, count, listing, percent, predictor_name

# The one published figure that is no clean test, which must say so wherever it stands.
INFERRED_ON = "ESP32-S3"
INFERRED = "The kernel model's clock and caches were inferred from these same measurements."
_RIVALS = {
    PER_OPERATOR: "opjoule's cost model, which prices each operator in the file,",
    WITH_ACTIVATIONS: "Adding the bytes that the layers write (activations) to MACs",
    ADDITIVE: "A price per MAC plus a price per byte that the layers write",
}


@dataclass(frozen=True)
class Summary:
    verdict: str
    sentences: list[str]


@dataclass(frozen=True)
class PublishedSummary:
    verdict: str
    sentences: list[tuple[str, str]]  # for each kind of hardware
    credit: str
    headlines: Sequence[Headline]
    notice: str = (
        "opjoule's cost model prices each operator in a file, and its kernel model counts a "
        "microcontroller's cycles. What does best was picked with hindsight. "
        f"On Linux, {MLCOMMONS_NOTICE[0].lower()}{MLCOMMONS_NOTICE[1:]}"
    )


@dataclass(frozen=True)
class Opening:
    headline: str  # what the reader must know before any number
    cautions: list[str]  # what else bears on every answer
    notice: str
    own: bool = False  # the report is on our own trials or tables
    summary: Summary | None = None  # of those
    rigs: str = ""
    published: PublishedSummary | None = None
    published_first: bool = False
    asides: Sequence[tuple[Section, Sequence[str]]] = ()  # what sections add to the first screen

    def figure(self, canvas: Canvas) -> Figure:
        if not (self.published and self.published_first):
            return PREDICTED
        _draw_headlines(canvas, self.published)
        caption = "Shorter is better. A range is over rigs and precisions."
        return Figure(["headlines"], "How far predictions miss", caption)


def open_with(findings: Findings, published: Sequence[Headline] = ()) -> Opening:
    """The opening of a report on our own trials or tables, beside any `published` headlines."""
    theirs = summarise_published(published) if published else None
    first = bool(theirs and findings.corpus and findings.corpus.paper and not findings.has_energy)
    asides = {each: each.opening(findings) for each in SECTIONS if each.applies(findings)}
    return Opening(
        headline=_headline(findings),
        cautions=cautions(findings),
        notice=theirs.notice if theirs and first else findings.evidence.credit,
        own=True,
        summary=_summarise(findings),
        rigs=introduce_rigs(findings),
        published=theirs,
        published_first=first,
        asides=[(section, sentences) for section, sentences in asides.items() if sentences],
    )


def _headline(findings: Findings) -> str:
    evidence = findings.evidence
    if evidence.simulated:
        return (
            "Simulated. Every energy and latency here comes from a simulation. They show that the "
            "analysis works, and say nothing about any real board."
        )
    if not findings.strata:
        return "No usable measurements: this report has no energy and no latency."
    if not findings.has_energy:
        origin = "No energy was measured. The latencies here are real measurements"
        if evidence.tables:
            origin = f"There is no usable energy in {', '.join(evidence.tables)}, only latencies"
        source = "an energy column" if evidence.tables else "a rig with a meter"
        return (
            f"{origin}, and latency is not energy: the answers from them are about time. "
            f"For energy this needs {source}."
        )
    metered = dict.fromkeys(c.rig for c in findings.strata if c.outcome != "latency_s")
    others = dict.fromkeys(c.rig for c in findings.strata if c.rig not in metered)
    rest = f" There is latency alone, and no energy, from {', '.join(others)}." if others else ""
    if evidence.tables:
        return f"Energy as given in {', '.join(evidence.tables)}. opjoule did not measure it.{rest}"
    return f"Energy was measured on {', '.join(metered)}.{rest}"


def _summarise(findings: Findings) -> Summary | None:
    if not findings.strata:
        return None
    if not (misses := findings.misses):
        return Summary(
            f"These data cannot say how well MACs predict {words.subject(findings)}.",
            [f"{capital(findings.answering[0].lead.macs.reason)}."],
        )
    manner = words.grade(misses, findings.evidence.settings.margin)
    # Only real energy answers the title's question with a yes or a no.
    real = findings.has_energy and not findings.evidence.simulated
    reply = {"well": "Yes. ", "poorly": "No. "}.get(manner, "") if real else ""
    verdict = f"{reply}MACs predict {words.subject(findings)} {manner}."
    return Summary(verdict, [*_miss_sentences(findings, misses), *calibration_sentence(findings)])


def _miss_sentences(findings: Findings, misses: Misses) -> Iterator[str]:
    yield (
        f"An estimate from MACs misses the {words.subject(findings)} of an unfamiliar model by "
        f"{words.typical_miss(misses)}."
    )
    first, named = findings.scored[0], ["macs"]
    if misses.rival and misses.rival_error is not None:
        if clearly_below(misses.rival_error, misses.macs):
            name = _RIVALS.get(misses.rival, f"An estimate from {predictor_name(misses.rival)}")
            yield f"{name} does better, and misses by {percent(misses.rival_error)}."
            named.append(misses.rival)
        else:
            yield "Nothing else that was counted from the file does clearly better."
    if misses.latency_error is not None:
        error = percent(misses.latency_error)
        yield f"An estimate from latency, which needs the board, misses by {error}."
        named += [LATENCY] * len(having([first], LATENCY))
    if len(findings.scored) > 1:
        figures = joined([percent(first.miss(name)) for name in named])
        figures = f"those misses are {figures}" if len(named) > 1 else f"it is {figures}"
        yield f"On {words.setup_of(first, findings.evidence)}, {figures}."


def cautions(findings: Findings) -> list[str]:
    """The analysis's warnings, and every other reason to quote the answers with care."""
    return [*findings.warnings, *_about_rigs(findings), *_about_gaps(findings)]


def _about_rigs(findings: Findings) -> Iterator[Notice]:
    evidence = findings.evidence
    if steady := [each.rig for each in findings.strata if each.latency_method == "steady"]:
        yield Notice(
            "steady_latency",
            f"Latency on {listing(steady)} is the steady latency: an estimate of an undisturbed "
            "inference, and not the mean.",
        )
    if _has_standins(findings):
        yield Notice(
            "standin",
            "Models were trained on stand-in data. Their graphs and counts are the real ones, but "
            "their accuracies are meaningless.",
        )
    yield from (Notice("calibration_graphs", note) for note in calibration_note(evidence))
    scatter = {each: each.technical_sd or 0 for each in findings.leading}
    if noisy := {each: sd for each, sd in scatter.items() if sd > evidence.settings.margin}:
        rigs = list(dict.fromkeys(each.rig for each in noisy))
        yield Notice(
            "noisy",
            f"{listing(rigs)} {'were' if len(rigs) > 1 else 'was'} noisy: one model's trials "
            f"typically vary by {words.extent(noisy.values(), percent)}. That widens the "
            "intervals, adds to every predictor's error and hides wrong rankings.",
            rigs=rigs,
        )
    errors = {words.setup_of(each, evidence): _cost_model_error(each) for each in findings.leading}
    if poor := [
        f"{name} ({error:.1%})" for name, error in errors.items() if error > POOR_FIT_ERROR
    ]:
        text = f"The cost model fits badly, missing by over {words.share(POOR_FIT_ERROR)}, on"
        yield Notice("poor_fit", f"{text} {'; '.join(poor)}.")


def _cost_model_error(stratum: Stratum) -> float:
    """The miss of the model that `predict` would use, which learns from any calibration graphs."""
    if stratum.with_calibration:
        return stratum.with_calibration.per_operator_error
    costs = stratum.plain.held_out.get(PER_OPERATOR)
    return costs.error if costs else 0


def _about_gaps(findings: Findings) -> Iterator[Notice]:
    for each in findings.leading:
        if faint := int((each.rows["below_detection"] > 0).sum()):
            yield Notice(
                "below_detection",
                f"{setup_name(each.rig, each.precision)}: the answers include "
                f"{count(faint, 'model')} with a net energy at or below the detection limit.",
                models=faint,
            )
    undetected = findings.evidence.undetected().query("role != 'calibration'")
    for (rig, precision), lost in undetected.groupby(["rig", "precision"]):
        yield Notice(
            "undetected",
            f"{setup_name(rig, precision)}: the answers about net energy lack "
            f"{count(len(lost), 'model')} that never drew measurably more than idle.",
            models=len(lost),
        )
    for health in findings.health:
        if health.undeployed:
            files = count(health.undeployed, "file")
            sentence = f"{health.rig}: the answers lack {files} that did not deploy."
            yield Notice("undeployed", sentence, files=health.undeployed)


def _has_standins(findings: Findings) -> bool:
    if freeze := findings.evidence.freeze:
        return any(artifact.standin for artifact in freeze.manifest.artifacts)
    return any(each.standin for own in findings.evidence.manifests.values() for each in own)


def summarise_published(headlines: Sequence[Headline]) -> PublishedSummary:
    """The published headlines in words, the same in their own report and in a study's."""
    places: dict[str, list[str]] = {}
    for each in (each for each in headlines if each.outcome != LATENCY):
        manner = words.grade(each.misses, AnalysisSettings().margin)
        places.setdefault(manner, []).append(f"the {each.hardware}")
    clauses = [f"{manner} on {joined(names)}" for manner, names in places.items()]
    people = ", by ".join(dict.fromkeys(joined(each.measured_by) for each in headlines))
    return PublishedSummary(
        f"MACs predict energy {', and '.join(clauses)}.",
        [(_hardware(each), _published_misses(each)) for each in headlines],
        f"Measured by {people}, and not by opjoule.",
        headlines,
    )


def _hardware(headline: Headline) -> str:
    if headline.microcontroller:
        return f"{headline.hardware} microcontroller, {headline.n_models} INT8 models"
    return f"{headline.hardware}, ImageNet models on {count(headline.misses.n_rigs, 'rig')}"


def _outcome(headline: Headline) -> str:
    return "latency" if headline.outcome == LATENCY else "energy"


def _inferred(headline: Headline) -> bool:
    return (headline.hardware, headline.misses.rival) == (INFERRED_ON, "kernel_cycles")


def _published_misses(headline: Headline) -> str:
    misses = headline.misses
    text = f"MACs miss {_outcome(headline)} by {percent(misses.macs)}"
    if misses.rival and misses.rival_error and clearly_below(misses.rival_error, misses.macs):
        rival = capital(predictor_name(misses.rival))
        doubt = ", though its settings were inferred from these results" * _inferred(headline)
        return f"{text}. {rival} does better, at {percent(misses.rival_error)}{doubt}."
    return f"{text}, and nothing else from the file does clearly better."


def _draw_headlines(canvas: Canvas, published: PublishedSummary) -> None:
    def of_macs(misses: Misses) -> str:
        spread = words.extent([misses.lowest, misses.highest], percent)
        return percent(misses.macs) + f" ({spread})" * (misses.n_rigs > 1)

    def of_rival(headline: Headline) -> str:
        error, name = headline.misses.rival_error or 0, predictor_name(headline.misses.rival or "")
        return f"{percent(error)}, {name}{' (settings inferred from these)' * _inferred(headline)}"

    rows, title = published.headlines, "Misses on hardware that others measured"
    labels = [f"{each.hardware},\n{_outcome(each)}" for each in rows]
    macs, best = 100 * np.array([(h.misses.macs, h.misses.rival_error) for h in rows], float).T
    credit = f"{published.credit} {UNVERIFIED}"
    with canvas.panel("headlines", title, credit=credit, rows=labels, row_in=0.36) as axes:
        texts = [of_macs(each.misses) for each in rows]
        draw.bars(axes, macs, texts, 0, 2, color=draw.VERMILION, label="MACs")
        draw.bars(
            axes, best, map(of_rival, rows), 1, 2, color=draw.BLUE, label="best from the file"
        )
        axes.set_xlabel("Median miss (%)")
