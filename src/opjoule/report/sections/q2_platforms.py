"""Question 2: does the platform change how well MACs track energy?"""

from itertools import islice

import numpy as np

from opjoule.analysis.evidence import Evidence
from opjoule.analysis.findings import LATENCY, Findings
from opjoule.analysis.questions.q2_platforms import PlatformContrast
from opjoule.analysis.questions.strata import Stratum
from opjoule.analysis.suspect_readings import setup_name
from opjoule.report import draw, words
from opjoule.report.draw import Canvas
from opjoule.report.rows import frame, metric_names
from opjoule.report.section import Answer, Block, Figure, Section, Statistics, Table
from opjoule.report.words import capital, count, outcome_name, percent, rig_name, subject, times

_SLOPE_VERDICTS = {
    "differs": "The slope on MACs changes, by",
    "no_evidence": "The slope on MACs is not shown to change: the difference is",
}


def _answer(findings: Findings) -> Answer:
    shared, evidence = findings.lead_platforms, findings.evidence
    contrasts = [each for each in shared if findings.counts(each.outcome)] or shared
    if not contrasts:
        return Answer(needs="the same models, at one precision, on two rigs")
    alike = contrasts[0].precision, contrasts[0].outcome
    rigs = {rig for each in contrasts for rig in (each.first, each.second)}
    compared = [
        each
        for each in findings.strata
        if each.rig in rigs
        and (each.precision, each.outcome) == alike
        and "macs" in each.lead.held_out
    ]
    tested = [each.verdict for each in contrasts if each.verdict != "untested"]
    change = "cannot be compared"
    if differing := tested.count("differs"):
        change = "differs" + f" in {differing} of {len(tested)} comparisons" * (len(tested) > 1)
    elif tested:
        change = "is not shown to differ"
    cost = subject(findings) if findings.counts(alike[1]) else "latency"
    slope = f"How steeply {cost} rises with MACs (the slope) {change} between rigs."
    verdict, *backing = *_worse_platform(findings, compared, cost), slope
    sentences = {_title(each, evidence): _describe(each, evidence) for each in shared}
    return Answer(verdict, backing, sentences, of_latency=alike[1] == LATENCY)


def _worse_platform(findings: Findings, strata: list[Stratum], cost: str) -> list[str]:
    if len(strata) < 2:
        return []
    ranked = sorted(strata, key=Stratum.miss)
    low, high = ranked[0].miss(), ranked[-1].miss()
    best, worst = (rig_name(each.rig, findings.evidence) for each in (ranked[0], ranked[-1]))
    verdict = f"MACs do {'worse' if len(ranked) == 2 else 'worst'} on {worst}."
    if not words.clearly_below(low, high):
        verdict = f"MACs do about as well on {'both rigs' if len(ranked) == 2 else 'every rig'}."
    if cost != subject(findings):  # some rig has energy, but these share only latency
        verdict = f"For {cost}, {verdict}"
    precision = ranked[0].precision
    at = "" if precision == "unspecified" else f"In {precision.upper()}, "
    misses = f"they miss {cost} by {percent(high)} on {worst}, and by {percent(low)} on {best}."
    return [verdict, capital(at + misses), "That gap is described, and only the slope is tested."]


def _title(contrast: PlatformContrast, evidence: Evidence) -> str:
    first, second = (rig_name(rig, evidence) for rig in (contrast.first, contrast.second))
    return setup_name(f"{second} against {first}", contrast.precision)


def _describe(contrast: PlatformContrast, evidence: Evidence) -> str:
    fit, level = contrast.lead, contrast.level
    first, second = (rig_name(rig, evidence) for rig in (contrast.first, contrast.second))
    text = f"The slopes cannot be compared: {fit.reason}."
    if fit.slope is not None and contrast.verdict != "untested":
        change = words.estimate(fit.slope, fit.slope_ci, evidence.settings.confidence)
        text = f"{_SLOPE_VERDICTS[contrast.verdict]} {change}."
    text += (
        f" Over {count(level.n_models, 'shared model')}, {second} takes "
        f"{times(level.ratio)} the {outcome_name(contrast.outcome, evidence)} of {first} "
        f"{words.interval_text(level.ratio_ci, evidence.settings.confidence, times)}"
    )
    if contrast.spearman is not None:
        text += f", and their rankings correlate at {words.number(contrast.spearman, 3)} (Spearman)"
    return f"{_one_machine(contrast, evidence)}{text}."


def _one_machine(contrast: PlatformContrast, evidence: Evidence) -> str:
    if not (manifests := evidence.manifests):
        return ""
    one, other = manifests[contrast.first][-1], manifests[contrast.second][-1]
    if one.simulated or one.machine != other.machine:
        return ""
    same_runtime = one.rig_settings.get("target") == other.rig_settings.get("target")
    kind = "configurations" if same_runtime else "runtimes"
    return f"These are two {kind} on one machine, not two boards. "


def _body(findings: Findings, canvas: Canvas) -> list[Block]:
    drawn = (each for each in findings.lead_platforms if findings.features(each.second))
    for contrast in islice(drawn, draw.MAX_PANELS):
        _draw(canvas, contrast, findings.evidence)
    rows = frame(
        {
            **{key: getattr(contrast, key) for key in ("first", "second", "precision", "outcome")},
            "fit": name,
            "fitted_models": fit.n_models,
            "slope_change": fit.slope,
            "slope_change_ci": fit.slope_ci,
            "status": fit.status,
            "reason": fit.reason,
            "level": contrast.level,
            "spearman": contrast.spearman,
            "kendall": contrast.kendall,
        }
        for contrast in findings.platforms
        for name, fit in {"primary": contrast.primary, "plain": contrast.plain}.items()
        if fit
    )
    table = Table(
        "platforms",
        rows,
        "Platform × log MACs",
        "second first outcome fit fitted_models slope_change ratio spearman kendall status reason",
        "The mixed model is fitted to each network's log ratio of the second rig over the first, "
        "which pairs its two measurements. That slope is close to the difference of the rigs' own "
        "slopes, but need not equal it. The ratio is a geometric mean over families, with a t "
        "interval over them, and it and the rank correlations use all shared models.",
    )
    caption = "Points would lie on the line if one rig were a constant multiple of the other."
    return [Figure(["platforms"], "The same models on two rigs", caption), Statistics([table])]


def _draw(canvas: Canvas, contrast: PlatformContrast, evidence: Evidence) -> None:
    rows, ratio, outcome = contrast.rows, contrast.level.ratio, contrast.outcome
    first, second = np.exp(rows["log_denominator"]), np.exp(rows["log_numerator"])
    title = f"{capital(outcome_name(outcome, evidence))}: {_title(contrast, evidence)}"
    key, credit = f"{contrast.first}-{contrast.second}", words.credit_of(contrast.second, evidence)
    with canvas.panel("platforms", title, key, credit=credit) as axes:
        ends = np.array([first.min(), first.max()])
        axes.plot(ends, ends * ratio, color=draw.GREY, zorder=1, label=f"ratio {times(ratio)}")
        canvas.points(axes, rows["family"], first, second, rows["model"])
        draw.log_axis(axes, "x", draw.plain(rig_name(contrast.first, evidence), 44), outcome)
        draw.log_axis(axes, "y", draw.plain(rig_name(contrast.second, evidence), 34), outcome)


def _metrics(findings: Findings) -> dict[str, float | None]:
    safe, metrics = metric_names(findings), {}
    for each in findings.lead_platforms:
        rigs = f"{safe[each.second]}_vs_{safe[each.first]}"
        metrics[f"{rigs}.{safe[each.precision]}.{each.outcome}.slope_change"] = each.lead.slope
    return metrics


SECTION = Section(
    "platforms",
    "2. Does the platform change that?",
    "2 Platforms",
    _body,
    _answer,
    json=lambda findings: {"platforms": findings.platforms},
    metrics=_metrics,
)
