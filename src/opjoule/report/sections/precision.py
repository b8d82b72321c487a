"""What does INT8 save?"""

from opjoule.analysis.evidence import Evidence
from opjoule.analysis.findings import LATENCY, Findings
from opjoule.analysis.questions.precision import PrecisionContrast
from opjoule.report.draw import Canvas
from opjoule.report.rows import frame
from opjoule.report.section import Answer, Block, Section, Statistics, Table
from opjoule.report.words import extent, interval_text, outcome_name, setup_of, span, subject, times


def _answer(findings: Findings) -> Answer:
    evidence = findings.evidence
    leading = [each for each in findings.precisions if findings.leads(each.rig, each.outcome)]
    if not leading:
        return Answer(needs="the same model names in fp32 and int8 on one rig")
    counting = [each for each in leading if findings.counts(each.outcome)]
    cost, chosen, lines = subject(findings) if counting else "latency", counting or leading, []
    for name in dict.fromkeys(each.precision for each in chosen):
        own = [each for each in chosen if each.precision == name]
        ratios = [each.level.ratio for each in own]
        by_rig = ", by rig" * (len(set(map(times, ratios))) > 1)
        lines.append(f"{name.upper()} takes {extent(ratios, times)} the {cost} of INT8{by_rig}.")
        if bops := own[0].bops_ratio:
            lines.append(f"Counting bit operations (BOPs) predicts {bops:.3g}×.")
    sentences = {
        setup_of(each, evidence): _describe(each, evidence) for each in findings.shown(leading)
    }
    return Answer(lines[0], lines[1:], sentences, of_latency=chosen[0].outcome == LATENCY)


def _describe(contrast: PrecisionContrast, evidence: Evidence) -> str:
    level = contrast.level
    bops = f" BOPs predict {contrast.bops_ratio:.3g}×." if contrast.bops_ratio else ""
    return (
        f"{contrast.precision.upper()} takes {times(level.ratio)} the "
        f"{outcome_name(contrast.outcome, evidence)} of INT8 "
        f"{interval_text(level.ratio_ci, evidence.settings.confidence, times)}, and "
        f"{span((level.lowest, level.highest), times)} by model.{bops}"
    )


def _body(findings: Findings, canvas: Canvas) -> list[Block]:
    table = Table(
        "precisions",
        frame(findings.precisions),
        "Each precision over INT8",
        "rig outcome n_models ratio lowest highest bops_ratio",
        "The geometric mean with families weighted equally, and the range over models. Within one "
        "precision, BOPs rank models as MACs do.",
    )
    return [Statistics([table])]


SECTION = Section(
    "precision",
    "What does INT8 save?",
    "",
    _body,
    _answer,
    json=lambda findings: {"precisions": findings.precisions},
)
