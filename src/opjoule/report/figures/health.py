"""Campaign health: order, temperature, invalid trials and a sample trace."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from opjoule.analysis.findings import Findings
from opjoule.analysis.health import Health
from opjoule.analysis.replicates import Replicate
from opjoule.report.canvas import (
    GREY,
    INK,
    MAX_PANELS,
    MAX_POINTS,
    PALE,
    VERMILION,
    Canvas,
    label_rows,
    legend,
    log_axis,
    plain,
    thinned,
)
from opjoule.report.words import capital, outcome_name, setup_name, unit_for


def draw_health(canvas: Canvas, findings: Findings) -> None:
    for health in findings.health[:MAX_PANELS]:
        if health.register["log_deviation"].notna().any():
            _order(canvas, health, outcome_name(health.outcome, findings.evidence))
        if health.register["temperature_c"].notna().any():
            _temperature(canvas, health)
        _validity(canvas, health)
        _trace(canvas, health)
    leading = [each for each in findings.replicates if findings.leads(each.rig, each.outcome)]
    for replicate in leading[:MAX_PANELS]:
        _replicate(canvas, replicate, outcome_name(replicate.outcome, findings.evidence))


def _replicate(canvas: Canvas, replicate: Replicate, outcome: str) -> None:
    rows = thinned(replicate.rows)
    values = np.exp(rows["log_value"])
    unit, size = unit_for(replicate.outcome, values.median())
    title = f"{capital(outcome)} on {replicate.rig}: {replicate.name} over the rest"
    with canvas.panel("replicates", title, f"{replicate.rig}-{replicate.name}", 2.0) as axes:
        names = map(setup_name, rows["model"], rows["precision"])
        changes = 100 * np.expm1(rows["log_ratio"])
        canvas.dots(axes, values / size, changes, names, color=GREY, markersize=3)
        shift = axes.axhline(100 * (replicate.shift - 1), color=INK, label="common shift")
        log_axis(axes, "x", f"{capital(outcome)} ({unit})", ticks=5)
        axes.set_ylabel("Difference (%)")
        axes.ticklabel_format(axis="y", useOffset=False)
        axes.yaxis.grid(True)
        legend(axes, [shift])


def _trial_dots(
    canvas: Canvas, axes: Axes, trials: pd.DataFrame, column: str, marker: str = "."
) -> Line2D:
    names = map(setup_name, trials["model"].map(str), trials["precision"])
    return canvas.dots(
        axes, trials["place"], trials[column], names, marker=marker, color=GREY, markersize=2
    )


def _order(canvas: Canvas, health: Health, outcome: str) -> None:
    trials = health.register.dropna(subset="log_deviation")
    trials = trials.assign(deviation=100 * np.expm1(trials["log_deviation"]))
    window = max(len(trials) // 15, 3)
    trials["trend"] = trials["deviation"].rolling(window, center=True, min_periods=1).median()
    trials = thinned(trials)
    title = f"{capital(outcome)} through the campaign on {health.rig}"
    with canvas.panel("order", title, health.rig, 2.0) as axes:
        dots = _trial_dots(canvas, axes, trials, "deviation")
        trend = axes.plot(trials["place"], trials["trend"], color=INK, label="running median")
        dots.set_label("trial")
        axes.set(xlabel="Trial (in the order run)", ylabel="From its model's mean (%)")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.yaxis.grid(True)
        legend(axes, [dots, *trend])


def _temperature(canvas: Canvas, health: Health) -> None:
    trials = health.register.dropna(subset="temperature_c")
    with canvas.panel("temperature", f"Temperature on {health.rig}", health.rig, 2.0) as axes:
        valid, invalid = thinned(trials[trials["valid"]]), thinned(trials[~trials["valid"]])
        _trial_dots(canvas, axes, valid, "temperature_c")
        if len(invalid):
            marks = _trial_dots(canvas, axes, invalid, "temperature_c", marker="x")
            marks.set(color=VERMILION, markersize=4, label="invalid trial")
            legend(axes, [marks])
        axes.set(xlabel="Trial (in the order run)", ylabel="Temperature (°C)")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.ticklabel_format(useOffset=False)
        axes.yaxis.grid(True)


def _validity(canvas: Canvas, health: Health) -> None:
    counts = {"valid": health.trials - sum(health.invalid.values())}
    counts |= {f"invalid: {reason}": n for reason, n in health.invalid.items()} or {"invalid": 0}
    title = f"Valid and invalid trials on {health.rig}"
    with canvas.panel("validity", title, health.rig, 0.6 + 0.22 * len(counts)) as axes:
        colours = [GREY] + [VERMILION] * (len(counts) - 1)
        bars = axes.barh(range(len(counts)), list(counts.values()), 0.65, color=colours)
        axes.bar_label(bars, fmt="{:,.0f}", padding=3, fontsize=7)
        label_rows(axes, [plain(label, 32) for label in counts])
        axes.set(xlabel="Trials (count)", xlim=(0, 1.2 * max(counts.values())))
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))


def _trace(canvas: Canvas, health: Health) -> None:
    if health.trace is None:
        return
    trial, trace = health.trace.trial, health.trace.samples
    start_s = trace["time_s"].min()
    blocks = trace.groupby(np.arange(len(trace)) * MAX_POINTS // max(len(trace), MAX_POINTS))
    time_s, power_w = blocks["time_s"].mean() - start_s, blocks["power_w"]
    title = f"A trial on {setup_name(health.rig, trial['precision'])}: {trial['model']}"
    with canvas.panel("trace", title, health.rig, 2.0) as axes:
        shades = {"idle_before": PALE, "active": "#fbe3c0", "idle_after": PALE}
        for window, shade in shades.items():
            edges = (trial[f"{window}_{edge}_s"] - start_s for edge in ("start", "end"))
            axes.axvspan(*edges, color=shade, linewidth=0)
        axes.fill_between(time_s, power_w.min(), power_w.max(), color=GREY, linewidth=0)
        axes.plot(time_s, power_w.mean(), color=INK, linewidth=0.6)
        axes.set(xlabel="Time (s)", ylabel="Power (W)")
        axes.ticklabel_format(useOffset=False)
        active = Patch(color=shades["active"], label="active window")
        legend(axes, [Patch(color=PALE, label="idle windows"), active])
