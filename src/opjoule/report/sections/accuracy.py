"""Which model is cheapest for its accuracy?"""

import numpy as np

from opjoule.analysis.evidence import Evidence
from opjoule.analysis.findings import Findings
from opjoule.analysis.questions.accuracy import AccuracyChoice
from opjoule.report import draw
from opjoule.report.draw import Canvas
from opjoule.report.rows import frame
from opjoule.report.section import Answer, Block, Figure, Section, Statistics, Table
from opjoule.report.words import Loss, capital, excess, outcome_name, percent, task_name


def _answer(findings: Findings) -> Answer:
    if not findings.accuracy:
        return Answer(
            needs="accuracies on real data, from the study or from a table's accuracy column"
        )
    if not (own := [each for each in findings.accuracy if findings.counts(each.outcome)]):
        return Answer(needs="accuracies on a rig that has energy")
    rule = "Taking the fewest MACs that reach an accuracy"
    if not (wasteful := sum(each.wasteful_targets for each in own)):
        return Answer(f"{rule} always gave the cheapest model.")
    share = wasteful / sum(each.targets for each in own)
    losses = [
        Loss(each, each.median_waste, each.worst_waste, each.worst_chosen, each.worst_cheapest)
        for each in own
    ]
    verdict = f"{rule} gives a dearer model than needed for {percent(share)} of targets."
    return Answer(verdict, [excess(findings, losses)])


def _body(findings: Findings, canvas: Canvas) -> list[Block]:
    featured = findings.shown(findings.accuracy)
    several = len({each.task for each in findings.accuracy}) > 1
    for choice in featured[: draw.MAX_PANELS]:
        _draw(canvas, choice, findings.evidence, task_name(choice.task) * several)
    caption = (
        "For each accuracy, the solid line gives the cost of the cheapest model that reaches it, "
        "and the dotted line that of the one with the fewest MACs. The gap between them is wasted."
    )
    if any(each.rows.filter(["accuracy_low"]).notna().any(axis=None) for each in featured):
        caption += (
            " A grey line is an accuracy's 95% interval. Models whose intervals overlap may be "
            "equally accurate."
        )
    waste = Table(
        "accuracy",
        frame(findings.accuracy),
        "What the fewest MACs waste at a given accuracy",
        "rig outcome task targets wasteful_targets median_waste worst_waste worst_target "
        "worst_chosen worst_cheapest",
        "Every accuracy that a model reaches is tried as the target. The median is over the "
        "wasteful targets.",
    )
    return [Figure(["accuracy"], "Accuracy against cost", caption), Statistics([waste])]


def _draw(canvas: Canvas, choice: AccuracyChoice, evidence: Evidence, task: str) -> None:
    rows, steps = choice.rows.set_index("model", drop=False), choice.steps
    costs, scores = np.exp(rows["log_value"]), rows["accuracy"]
    names = draw.model_names(rows, choice.outcome) + scores.map(", score {:.4g}".format)
    lines = {"cheapest": ("cheapest choice", "-"), "chosen": ("fewest MACs", ":")}
    with canvas.panel_of("accuracy", choice, task) as axes:
        for column, (label, style) in lines.items():
            path = costs[steps[column]], steps["target"]
            axes.step(*path, style, where="pre", color=draw.INK, zorder=1, label=label)
        canvas.points(axes, rows["family"], costs, scores, names)
        ends = rows.reindex(columns=["accuracy_low", "accuracy_high"]).dropna()
        axes.vlines(costs[ends.index], *ends.to_numpy().T, color=draw.GREY, linewidth=0.6, zorder=1)
        draw.log_axis(axes, "x", capital(outcome_name(choice.outcome, evidence)), choice.outcome)
        metric = capital(choice.metric.replace("_", " ").replace("auc", "AUC"))
        axes.set_ylabel(f"{metric} ({'share' if scores.max() <= 1 else '%'})")


SECTION = Section(
    "accuracy",
    "Which model is cheapest for its accuracy?",
    "",
    _body,
    _answer,
    json=lambda findings: {"accuracy": findings.accuracy},
)
