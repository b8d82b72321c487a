"""The data and their health: what went in, what was left out, drift, and how results repeat."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from opjoule.analysis.evidence import UNIT, Evidence
from opjoule.analysis.findings import Findings
from opjoule.analysis.health import Health, Replicate
from opjoule.analysis.suspect_readings import setup_name
from opjoule.report import draw
from opjoule.report.draw import Canvas
from opjoule.report.rows import frame, jsonable, where
from opjoule.report.section import Block, Bullets, Figure, Section, Table
from opjoule.report.words import (
    capital,
    count,
    interval_text,
    listing,
    outcome_name,
    percent,
    times,
)

REPEATS = "Do the results repeat?"
_TRIAL_STYLES: dict[bool, dict[str, Any]] = {
    True: {"label": "trial", "marker": ".", "color": draw.GREY, "markersize": 2},
    False: {"label": "invalid trial", "marker": "x", "color": draw.VERMILION},
}


def repeats(findings: Findings) -> list[tuple[str, str]]:
    """Each replicate's rig, and a sentence on how well it agrees with the rest."""
    return [(each.rig, _describe(each, findings.evidence)) for each in _replicates(findings)]


def _replicates(findings: Findings) -> list[Replicate]:
    return [each for each in findings.replicates if findings.leads(each.rig, each.outcome)]


def _describe(repeat: Replicate, evidence: Evidence) -> str:
    interval = interval_text(repeat.shift_ci, evidence.settings.confidence, times)
    shift = f"{times(repeat.shift)} {interval}"
    outcome, files = outcome_name(repeat.outcome, evidence), count(repeat.n_models, "file")
    text = {
        "campaign": f"The {outcome} in {repeat.name} is {shift} that in {listing(repeat.against)}. "
        "That shift is the campaign's own, and is taken out.",
        "top_up": f"On a bridge of {files}, the {outcome} in the top-up {repeat.name} drifted by "
        f"{shift}. That is taken out before its trials join the rest.",
        "weights": f"Trained again ({repeat.name}), the same graphs take {shift} the {outcome}. "
        "Those trials enter no fit.",
    }[repeat.kind]
    if repeat.median_disagreement is None or repeat.p90_disagreement is None:
        return text
    return (
        f"{text} Beyond the shift, {files} agree within a median of "
        f"{percent(repeat.median_disagreement)}, and nine in ten within "
        f"{percent(repeat.p90_disagreement)}."
    )


def calibration_note(evidence: Evidence) -> list[str]:
    """What calibration graphs are and what they cost, if any were measured."""
    graphs = evidence.models.loc[evidence.models["role"] == "calibration", UNIT]
    if not (trials := len(evidence.trials.merge(graphs))):
        return []
    return [
        "Calibration graphs are small made-up networks that are measured only to teach the cost "
        f"model what each operator costs. They took {trials:,} of {len(evidence.trials):,} trials, "
        "and enter no figure that does not name them."
        + " `calibration_graphs: false` in params.yaml turns them off."
        * bool(evidence.freeze)
    ]


def _body(findings: Findings, canvas: Canvas) -> list[Block]:
    evidence = findings.evidence
    for health in findings.health[: draw.MAX_PANELS]:
        trials = health.register.assign(deviation=100 * np.expm1(health.register["log_deviation"]))
        outcome = capital(outcome_name(health.outcome, evidence))
        _draw_course(canvas, health.rig, trials, "deviation", outcome, "From its model's mean (%)")
        _draw_course(canvas, health.rig, trials, "temperature_c", "Temperature", "Temperature (°C)")
        _draw_trace(canvas, health)
    for replicate in _replicates(findings)[: draw.MAX_PANELS]:
        _draw_replicate(canvas, replicate, outcome_name(replicate.outcome, evidence))
    notes = [note for note in findings.notes if note not in findings.warnings]
    whole = not (evidence.left_out or len(findings.undeployed) or evidence.credit)
    return [
        Bullets([*notes, *["Nothing was left out."] * whole]),
        Table(
            "conditions",
            frame(
                where(each)
                | {"n_models": each.plain.n_models, "n_families": each.plain.n_families}
                | {"n_trials": each.n_trials, "technical_sd": each.technical_sd}
                | {"models_below_detection": int((each.rows["below_detection"] > 0).sum())}
                for each in findings.strata
            ),
            "What was analysed",
            "rig outcome n_models n_families n_trials technical_sd",
            "Technical variation is the standard deviation of the logs of one model's trials, for "
            "the median model.",
        ),
        Bullets(repeats(findings), REPEATS),
        Figure(
            ["replicates"],
            "Each replicate against the rest",
            "A point is one file. Only the scatter about the line changes how models compare.",
        ),
        Table(
            "replicates",
            frame(
                jsonable(each) | {"against": ", ".join(each.against)}
                for each in findings.replicates
            ),
            "How well the results repeat",
            "name rig outcome kind n_models shift median_disagreement p90_disagreement spearman",
            "A replicate is another campaign, a top-up's bridge of files that were measured again, "
            "or the same graphs with other trained weights.",
        ),
        Figure(
            ["deviation", "temperature_c", "trace"],
            "Campaign health",
            "Trials run in random order, so a trend is drift in the rig and not a difference "
            "between models."
            + " The trace is the valid trial of median net power, with its samples' range in grey."
            * any(each.trace for each in findings.health),
        ),
        Table(
            "health",
            frame(
                jsonable(each) | {"invalid": sum(each.invalid.values())} for each in findings.health
            ),
            "Trials by rig",
            "rig trials invalid detection_limit_w below_detection undeployed order_spearman "
            "temperature_spearman",
            "Every trial in the registers, with those of any calibration graphs. Drift is "
            "Spearman's correlation with a trial's distance from its model's mean."
            + " The detection limit is a net power, from trials with no inference."
            * findings.has_energy,
        ),
        Table(
            "undeployed",
            findings.undeployed,
            "Models that did not deploy",
            "model rig reason detail",
            "They are outside that rig's fits, and outside the common set.",
        ),
        Table("left_out", frame(evidence.left_out), "Left out", "what source rows reason"),
    ]


def _draw_replicate(canvas: Canvas, replicate: Replicate, outcome: str) -> None:
    rows = draw.thinned(replicate.rows)
    title = f"{capital(outcome)} on {replicate.rig}: {replicate.name} over the rest"
    with canvas.panel("replicates", title, f"{replicate.rig}-{replicate.name}", 2.0) as axes:
        names = map(setup_name, rows["model"], rows["precision"])
        changes = 100 * np.expm1(rows["log_ratio"])
        canvas.dots(axes, np.exp(rows["log_value"]), changes, names, color=draw.GREY, markersize=3)
        axes.axhline(100 * (replicate.shift - 1), color=draw.INK, label="common shift")
        draw.log_axis(axes, "x", capital(outcome), replicate.outcome, ticks=5)
        axes.set_ylabel("Difference (%)")
        axes.ticklabel_format(axis="y", useOffset=False)
        axes.yaxis.grid(True)


def _draw_course(
    canvas: Canvas, rig: str, trials: pd.DataFrame, column: str, what: str, axis_label: str
) -> None:
    """A column of the register, in the order in which the trials ran."""
    if (trials := trials.dropna(subset=column)).empty:
        return
    trend = trials[column].rolling(max(len(trials) // 15, 3), center=True, min_periods=1).median()
    with canvas.panel(column, f"{what} through the campaign on {rig}", rig, 2.0) as axes:
        for valid, own in trials.groupby("valid"):
            own = draw.thinned(own)
            names = map(setup_name, own["model"].map(str), own["precision"])
            canvas.dots(axes, own["place"], own[column], names, **_TRIAL_STYLES[valid])
        axes.plot(trials["place"], trend, color=draw.INK, label="running median")
        axes.set(xlabel="Trial (in the order run)", ylabel=axis_label)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.ticklabel_format(useOffset=False)
        axes.yaxis.grid(True)


def _draw_trace(canvas: Canvas, health: Health) -> None:
    if health.trace is None:
        return
    trial, trace = health.trace.trial, health.trace.samples
    start_s = trace["time_s"].min()
    blocks = trace.groupby(
        np.arange(len(trace)) * draw.MAX_POINTS // max(len(trace), draw.MAX_POINTS)
    )
    time_s, power_w = blocks["time_s"].mean() - start_s, blocks["power_w"]
    title = f"A trial on {setup_name(health.rig, trial['precision'])}: {trial['model']}"
    with canvas.panel("trace", title, health.rig, 2.0) as axes:
        shades = {"idle_before": draw.PALE, "active": "#fbe3c0", "idle_after": draw.PALE}
        for window, shade in shades.items():
            edges = (trial[f"{window}_{edge}_s"] - start_s for edge in ("start", "end"))
            axes.axvspan(*edges, color=shade, linewidth=0, label=f"{window.split('_')[0]} window")
        axes.fill_between(time_s, power_w.min(), power_w.max(), color=draw.GREY, linewidth=0)
        axes.plot(time_s, power_w.mean(), color=draw.INK, linewidth=0.6)
        axes.set(xlabel="Time (s)", ylabel="Power (W)")
        axes.ticklabel_format(useOffset=False)


def _json(findings: Findings) -> dict[str, object]:
    return {
        "replicates": findings.replicates,
        "health": findings.health,
        "left_out": findings.evidence.left_out,
        "notes": findings.notes,
    }


SECTION = Section("data", "The data and their health", "Data", _body, json=_json)
