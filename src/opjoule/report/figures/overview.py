"""The figures that sum up: the first screen's, and those that set every rig side by side."""

from itertools import groupby

import numpy as np
from matplotlib.lines import Line2D

from opjoule.analysis.conditions import Condition
from opjoule.analysis.findings import Findings
from opjoule.report.canvas import (
    BLUE,
    GREY,
    INK,
    MAX_PANELS,
    MAX_ROWS,
    VERMILION,
    Canvas,
    label_rows,
    legend,
    log_axis,
    plain,
    thinned,
)
from opjoule.report.scores import LATENCY, best_rival, errors, having, scored, subject
from opjoule.report.words import (
    capital,
    credit_of,
    outcome_name,
    percent,
    predictor_name,
    quantity,
    rig_name,
    setup_of,
    signed_percent,
    source_name,
    unit_for,
)

OVERVIEW = "overview"
_RIGS_FOR_COMPARISON = 3


def draw_overview(canvas: Canvas, findings: Findings) -> None:
    if not (conditions := scored(findings)):
        return
    styles = {"macs": ("o", VERMILION)}
    if rival := best_rival(conditions):
        styles[rival] = "D", BLUE
    _predicted_against_measured(canvas, findings, conditions[0], styles)
    by_precision = sorted(conditions, key=lambda each: (each.precision != "int8", each.precision))
    groups = [list(own) for _, own in groupby(by_precision, lambda each: each.precision)]
    for own in groups[:MAX_PANELS]:
        if len(own) >= _RIGS_FOR_COMPARISON:
            _errors_by_rig(canvas, findings, own[:MAX_ROWS], styles | {LATENCY: ("|", INK)})


def _predicted_against_measured(
    canvas: Canvas, findings: Findings, condition: Condition, styles: dict[str, tuple[str, str]]
) -> None:
    outcome = outcome_name(condition.outcome, findings.evidence)
    values = np.exp(condition.rows.set_index("model")["log_value"])
    unit, size = unit_for(condition.outcome, values.median())
    title = f"{capital(outcome)} on {setup_of(condition, findings.evidence)}"
    credit = credit_of(condition.rig, findings.evidence)
    with canvas.panel(OVERVIEW, title, height_in=2.5, credit=credit) as axes:
        entries = []
        for predictor, (marker, colour) in styles.items():
            held_out = condition.lead.held_out[predictor]
            # A wild extrapolation is drawn a thousandfold off, which leaves the axes readable.
            ratios = np.exp(thinned(held_out.log_errors).clip(-7, 7))
            measured = values[ratios.index]
            names = [
                f"{model}: {quantity(value, condition.outcome)}, missed by {signed_percent(miss)}"
                for model, value, miss in zip(ratios.index, measured, ratios - 1, strict=True)
            ]
            label = f"from {plain(source_name(predictor), 28)}"
            dots = canvas.dots(
                axes, measured / size, measured * ratios / size, names, marker=marker
            )
            dots.set(color=colour, markersize=4, markeredgecolor="white", markeredgewidth=0.3)
            dots.set_label(f"{label}: median miss {percent(held_out.error)}")
            entries.append(dots)
        ends = [measured.min() / size, measured.max() / size]
        entries += axes.plot(ends, ends, color=GREY, zorder=1, label="a perfect prediction")
        known = "Simulated" if findings.evidence.simulated else "Measured"
        log_axis(axes, "x", f"{known} per inference ({unit})")
        log_axis(axes, "y", f"Predicted ({unit})")
        legend(axes, entries)


def _errors_by_rig(
    canvas: Canvas,
    findings: Findings,
    conditions: list[Condition],
    styles: dict[str, tuple[str, str]],
) -> None:
    precision = conditions[0].precision
    rigs = {each.rig: rig_name(each.rig, findings.evidence) for each in conditions}
    title = f"Misses of {subject(findings)} by rig"
    title += "" if precision == "unspecified" else f", {precision.upper()}"
    with canvas.panel("rigs", title, precision, 0.6 + 0.19 * len(rigs)) as axes:
        entries: list[Line2D] = []
        for predictor, (marker, colour) in styles.items():
            if own := having(conditions, predictor):
                misses, name = errors(own, predictor), predictor_name(predictor)
                dots = canvas.dots(
                    axes,
                    100 * np.array(misses),
                    [list(rigs).index(each.rig) for each in own],
                    [
                        f"{rigs[each.rig]}, {name}: {percent(miss)}"
                        for each, miss in zip(own, misses, strict=True)
                    ],
                    marker=marker,
                )
                dots.set(color=colour, markersize=7 if marker == "|" else 4, label=plain(name, 28))
                entries.append(dots)
        label_rows(axes, [plain(name, 42) for name in rigs.values()])
        axes.set_xlim(left=0)
        axes.set_xlabel("Left-out error (%)")
        axes.locator_params(axis="x", nbins=4)
        axes.grid(True)
        legend(axes, entries)
