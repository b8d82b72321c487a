"""Which model is cheapest for its accuracy?"""

import numpy as np

from opjoule.analysis.evidence import Evidence
from opjoule.analysis.findings import Findings
from opjoule.analysis.questions.accuracy import AccuracyChoice
from opjoule.report import draw
from opjoule.report.draw import Canvas
from opjoule.report.rows import frame, jsonable, where
from opjoule.report.section import Answer, Block, Figure, Section, Statistics, Table
from opjoule.report.words import (
    capital,
    count,
    credit_of,
    excess,
    metric_name,
    outcome_name,
    percent,
    setup_of,
    task_name,
    unit_for,
)


def _answer(findings: Findings) -> Answer:
    evidence, named = findings.evidence, _several_tasks(findings)
    sentences = {
        setup_of(each, evidence) + f", {task_name(each.task)}" * named: _describe(each, evidence)
        for each in findings.accuracy
        if findings.features(each.rig)
    }
    if not findings.accuracy:
        return Answer(
            needs="accuracies on real data, from the study or from a table's accuracy column"
        )
    if not (own := [each for each in findings.accuracy if findings.counts(each.outcome)]):
        return Answer(details=sentences, needs="accuracies on a rig that has energy")
    rule = "Taking the fewest MACs that reach an accuracy"
    if not (wasteful := sum(each.wasteful_targets for each in own)):
        return Answer(f"{rule} always gave the cheapest model.", details=sentences)
    share = wasteful / sum(each.targets for each in own)
    return Answer(
        f"{rule} gives a dearer model than needed for {percent(share)} of targets.",
        [excess(findings, [(each, each.median_waste, each.worst_waste) for each in own])],
        sentences,
    )


def _several_tasks(findings: Findings) -> bool:
    return len({each.task for each in findings.accuracy}) > 1


def _describe(choice: AccuracyChoice, evidence: Evidence) -> str:
    metric, outcome = metric_name(choice.metric), outcome_name(choice.outcome, evidence)
    text = (
        f"At {choice.wasteful_targets} of {count(choice.targets, 'target')} of {metric}, the model "
        "with the fewest MACs that reaches it is not the cheapest."
    )
    if choice.median_waste is None or choice.worst_waste is None:
        return text
    return (
        f"{text} There it takes a median of {percent(choice.median_waste)} more {outcome}, and at "
        f"worst {percent(choice.worst_waste)} more ({choice.worst_chosen} in place of "
        f"{choice.worst_cheapest}, to reach {choice.worst_target:.4g})."
    )


def _body(findings: Findings, canvas: Canvas) -> list[Block]:
    featured = [each for each in findings.accuracy if findings.features(each.rig)]
    for choice in featured[: draw.MAX_PANELS]:
        _draw(canvas, choice, findings.evidence, _several_tasks(findings))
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
        frame(jsonable(findings.accuracy)),
        "What the fewest MACs waste at a given accuracy",
        "rig outcome task targets wasteful_targets median_waste worst_waste worst_target "
        "worst_chosen worst_cheapest",
        "Every accuracy that a model reaches is tried as the target. The median is over the "
        "wasteful targets.",
    )
    steps = frame(
        {**where(each), "task": each.task, **step}
        for each in featured
        for step in each.steps.to_dict("records")
    )
    return [
        Figure(["accuracy"], "Accuracy against cost", caption),
        Statistics([waste, Table("accuracy_by_target", steps)]),
    ]


def _draw(canvas: Canvas, choice: AccuracyChoice, evidence: Evidence, name_task: bool) -> None:
    rows, steps = choice.rows.set_index("model", drop=False), choice.steps
    unit, size = unit_for(choice.outcome, np.exp(rows["log_value"].median()))
    costs, outcome = np.exp(rows["log_value"]) / size, outcome_name(choice.outcome, evidence)
    metric = capital(metric_name(choice.metric))
    title = f"{metric} against {outcome} on {setup_of(choice, evidence)}"
    title += f": {task_name(choice.task)}" if name_task else ""
    key = f"{choice.rig}-{choice.precision}-{choice.task if name_task else ''}"
    with canvas.panel("accuracy", title, key, 2.8, credit=credit_of(choice.rig, evidence)) as axes:
        names = draw.model_names(rows, choice.outcome) + rows["accuracy"].map(
            ", score {:.4g}".format
        )
        entries = canvas.points(axes, rows["family"], costs, rows["accuracy"], names=names)
        ends = rows.reindex(columns=["accuracy_low", "accuracy_high"]).dropna()
        axes.vlines(costs[ends.index], *ends.to_numpy().T, color=draw.GREY, linewidth=0.6, zorder=1)
        lines = {"cheapest": ("cheapest choice", "-"), "chosen": ("fewest MACs", ":")}
        for column, (label, style) in reversed(lines.items()):
            path = costs[steps[column]], steps["target"]
            entries[:0] = axes.step(
                *path, style, where="pre", color=draw.INK, zorder=1, label=label
            )
        draw.log_axis(axes, "x", f"{capital(outcome)} ({unit})")
        axes.set_ylabel(f"{metric} ({'share' if rows['accuracy'].max() <= 1 else '%'})")
        draw.legend(axes, entries)


SECTION = Section(
    "accuracy",
    "Which model is cheapest for its accuracy?",
    "",
    _body,
    _answer,
    json=lambda findings: {"accuracy": findings.accuracy},
)
