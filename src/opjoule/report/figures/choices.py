"""The figures about choosing between models: nearly equal MACs, and accuracy against cost."""

from itertools import islice

import numpy as np
from matplotlib.patches import Patch

from opjoule.analysis.accuracy import AccuracyChoice
from opjoule.analysis.evidence import Evidence
from opjoule.analysis.findings import Findings
from opjoule.analysis.near_pairs import NearPairs
from opjoule.report.canvas import (
    GREY,
    INK,
    MAX_PANELS,
    PALE,
    Canvas,
    label_rows,
    legend,
    log_axis,
    pair_label,
)
from opjoule.report.figures.outcomes import model_names
from opjoule.report.words import (
    capital,
    credit_of,
    metric_name,
    outcome_name,
    setup_of,
    task_name,
    times,
    unit_for,
)

NEAR_PAIRS_DRAWN = 10


def draw_choices(canvas: Canvas, findings: Findings) -> None:
    near = (each for each in findings.near_pairs if findings.features(each.rig))
    for pairs in islice(near, MAX_PANELS):
        _near_pairs(canvas, pairs, findings.evidence)
    choices = (each for each in findings.accuracy if findings.features(each.rig))
    several_tasks = len({each.task for each in findings.accuracy}) > 1
    for choice in islice(choices, MAX_PANELS):
        _accuracy(canvas, choice, findings.evidence, several_tasks)


def _near_pairs(canvas: Canvas, near: NearPairs, evidence: Evidence) -> None:
    pairs, margin = near.closest[:NEAR_PAIRS_DRAWN], evidence.settings.margin
    outcome = capital(outcome_name(near.outcome, evidence))
    title = f"{outcome} on {setup_of(near, evidence)}: exploratory pairs"
    key, credit = f"{near.rig}-{near.precision}", credit_of(near.rig, evidence)
    with canvas.panel("near", title, key, 0.7 + 0.31 * len(pairs), credit=credit) as axes:
        axes.axvspan(1, 1 + margin, color=PALE, linewidth=0)
        axes.hlines(pairs.index, 1, pairs["ratio"], color=GREY, linewidth=0.6)
        names = [f"{p.dearer} / {p.cheaper}: {times(p.ratio)}" for p in pairs.itertuples()]
        canvas.dots(axes, pairs["ratio"], pairs.index, names, color=INK, markersize=4)
        labels = [pair_label(each.cheaper, each.dearer, 36) for each in pairs.itertuples()]
        label_rows(axes, labels)
        axes.set_xlabel("Per MAC (dearer / cheaper)")
        axes.locator_params(axis="x", nbins=4)
        legend(axes, [Patch(color=PALE, label=f"within the {100 * margin:g}% margin")])


def _accuracy(canvas: Canvas, choice: AccuracyChoice, evidence: Evidence, name_task: bool) -> None:
    rows, steps = choice.rows.set_index("model", drop=False), choice.steps
    unit, size = unit_for(choice.outcome, np.exp(rows["log_value"].median()))
    costs, outcome = np.exp(rows["log_value"]) / size, outcome_name(choice.outcome, evidence)
    metric = capital(metric_name(choice.metric))
    title = f"{metric} against {outcome} on {setup_of(choice, evidence)}"
    title += f": {task_name(choice.task)}" if name_task else ""
    key = f"{choice.rig}-{choice.precision}-{choice.task if name_task else ''}"
    with canvas.panel("accuracy", title, key, 2.8, credit=credit_of(choice.rig, evidence)) as axes:
        names = model_names(rows, choice.outcome) + rows["accuracy"].map(", score {:.4g}".format)
        entries = canvas.points(axes, rows["family"], costs, rows["accuracy"], names=names)
        lines = {"cheapest": ("cheapest choice", "-"), "chosen": ("fewest MACs", ":")}
        for column, (label, style) in reversed(lines.items()):
            path = costs[steps[column]], steps["target"]
            entries[:0] = axes.step(*path, style, where="pre", color=INK, zorder=1, label=label)
        log_axis(axes, "x", f"{capital(outcome)} ({unit})")
        axes.set_ylabel(f"{metric} ({'share' if rows['accuracy'].max() <= 1 else '%'})")
        legend(axes, entries)
