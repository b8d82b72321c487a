"""What does it cost to trust MACs?"""

from opjoule.analysis.evidence import Evidence
from opjoule.analysis.findings import Findings
from opjoule.analysis.questions.strata import Stratum
from opjoule.report.draw import Canvas
from opjoule.report.rows import frame, jsonable, stratum_metrics, where
from opjoule.report.section import Answer, Block, Section, Statistics, Table
from opjoule.report.words import count, details, excess, outcome_name, percent, share


def _answer(findings: Findings) -> Answer:
    strata = findings.answering
    sentences = details(findings, _describe)
    if not (total := sum(each.trust.pairs for each in strata)):
        return Answer(details=sentences, needs="two models of one task that differ in MACs")
    wrong, doubt = sum(each.trust.wrong for each in strata), []
    if unsure := sum(each.trust.reversed for each in strata) - wrong:
        doubt = [f"A further {percent(unsure / total)} came out reversed, but within the noise."]
    if not wrong:
        verdict = f"Fewer MACs are not shown to cost more, in {count(total, 'pair')} of models."
        return Answer(verdict, doubt, sentences)
    often = "at least " * bool(unsure) + percent(wrong / total)
    losses = [(each, each.trust.median_loss, each.trust.worst_loss) for each in strata]
    verdict = f"Choosing fewer MACs picks the dearer of two models {often} of the time."
    return Answer(verdict, [excess(findings, losses), *doubt], sentences)


def _describe(stratum: Stratum, evidence: Evidence) -> str:
    cost = stratum.trust
    if cost.reason:
        return f"Not known: {cost.reason}."
    if cost.wrong_share is None:
        return "No two models of one task differ in MACs."
    kind = "same-task pair" if stratum.rows["task"].nunique() > 1 else "pair"
    text = (
        f"MACs rank {cost.wrong:,} of {count(cost.pairs, kind)} wrongly "
        f"({percent(cost.wrong_share)})"
    )
    doubtful = ""
    if within := cost.reversed - cost.wrong:
        doubtful = f" Noise leaves open {count(within, 'more pair')} that came out reversed."
    if cost.median_loss is None or cost.worst_loss is None:
        return f"{text}.{doubtful}"
    noise = "beyond technical variation"
    if cost.wrong_unrepeated:
        some = "" if cost.wrong_unrepeated == cost.wrong else f"{cost.wrong_unrepeated:,} of them "
        noise = f"{some}with no repeats to rule out noise"
    return (
        f"{text}, {noise}. There the model with fewer MACs takes a median of "
        f"{percent(cost.median_loss)} more {outcome_name(stratum.outcome, evidence)}, and at "
        f"worst {percent(cost.worst_loss)} more ({cost.worst_chosen} in place of "
        f"{cost.worst_better}).{doubtful}"
    )


def _body(findings: Findings, canvas: Canvas) -> list[Block]:
    table = Table(
        "trust",
        frame(where(each) | jsonable(each.trust) for each in findings.strata),
        "Pairs that MACs rank wrongly",
        "rig outcome pairs reversed wrong wrong_share median_loss worst_loss worst_chosen "
        "worst_better",
        "Only models of one task are compared. A pair is reversed when the model with fewer MACs "
        "costs more. It is wrong if the excess also passes Welch's "
        f"{share(findings.evidence.settings.confidence)} interval for their trials, or if there "
        "are no repeats to give one. The loss is that excess. On a noisy rig only large reversals "
        "count, so the share reads low and the median loss high. Pairs share models, so these "
        "figures describe this corpus and have no interval.",
    )
    return [Statistics([table])]


def _metrics(stratum: Stratum) -> dict[str, float | None]:
    return {"wrongly_ranked": stratum.trust.wrong_share}


SECTION = Section(
    "trust",
    "What does it cost to trust MACs?",
    "Choosing",
    _body,
    _answer,
    metrics=stratum_metrics(_metrics),
)
