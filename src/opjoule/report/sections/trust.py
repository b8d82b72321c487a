"""What does it cost to trust MACs?"""

from opjoule.analysis.findings import Findings
from opjoule.report.draw import Canvas
from opjoule.report.rows import stratum_metrics, stratum_rows
from opjoule.report.section import Answer, Block, Section, Statistics, Table
from opjoule.report.words import Loss, count, excess, percent, share


def _answer(findings: Findings) -> Answer:
    strata = findings.answering
    if not (total := sum(each.trust.pairs for each in strata)):
        return Answer(needs="two models of one task that differ in MACs")
    wrong, doubt = sum(each.trust.wrong for each in strata), []
    if unsure := sum(each.trust.reversed for each in strata) - wrong:
        doubt = [f"A further {percent(unsure / total)} came out reversed, but within the noise."]
    if not wrong:
        verdict = f"Fewer MACs are not shown to cost more, in {count(total, 'pair')} of models."
        return Answer(verdict, doubt)
    often = "at least " * bool(unsure) + percent(wrong / total)
    if unrepeated := sum(each.trust.wrong_unrepeated for each in strata):
        doubt.append(f"No repeats rule out noise in {unrepeated:,} of {count(wrong, 'such pair')}.")
    losses = [
        Loss(each, own.median_loss, own.worst_loss, own.worst_chosen, own.worst_better)
        for each in strata
        if (own := each.trust).wrong
    ]
    verdict = f"Choosing fewer MACs picks the dearer of two models {often} of the time."
    return Answer(verdict, [excess(findings, losses), *doubt])


def _body(findings: Findings, canvas: Canvas) -> list[Block]:
    table = Table(
        "trust",
        stratum_rows(findings.strata, lambda each: [each.trust]),
        "Pairs that MACs rank wrongly",
        "rig outcome pairs reversed wrong wrong_share median_loss worst_loss worst_chosen "
        "worst_better reason",
        "Only models of one task are compared. A pair is reversed when the model with fewer MACs "
        "costs more. It is wrong if the excess also passes Welch's "
        f"{share(findings.evidence.settings.confidence)} interval for their trials, or if there "
        "are no repeats to give one. The loss is that excess. On a noisy rig only large reversals "
        "count, so the share reads low and the median loss high. Pairs share models, so these "
        "figures describe this corpus and have no interval.",
    )
    return [Statistics([table])]


SECTION = Section(
    "trust",
    "What does it cost to trust MACs?",
    "Choosing",
    _body,
    _answer,
    metrics=stratum_metrics(lambda each: {"wrongly_ranked": each.trust.wrong_share}),
)
