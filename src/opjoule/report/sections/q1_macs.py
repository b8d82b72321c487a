"""Question 1: how well do MACs and FLOPs track energy?"""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from opjoule.analysis.evidence import Evidence
from opjoule.analysis.findings import Findings
from opjoule.analysis.questions.strata import Stratum
from opjoule.report import draw, words
from opjoule.report.draw import Canvas
from opjoule.report.rows import fit_rows, jsonable, stratum_metrics, stratum_rows, where
from opjoule.report.section import Answer, Block, Figure, Plot, Section, Statistics, Table
from opjoule.report.words import capital, count, details, estimate, outcome_name, percent

_LABELLED_PAIRS = 4


def _answer(findings: Findings) -> Answer:
    sentences = details(findings, _describe)
    if not (misses := findings.misses):
        return Answer(f"Not known: {findings.answering[0].lead.macs.reason}.", details=sentences)
    manner = words.grade(misses, findings.evidence.settings.margin)
    return Answer(
        f"MACs track {words.subject(findings)} {manner}.",
        [f"They miss a model of an unfamiliar family by {words.typical_miss(misses)}."],
        sentences,
    )


def _describe(stratum: Stratum, evidence: Evidence) -> str:
    fit, slopes = stratum.lead.macs, stratum.lead.slopes
    outcome, confidence = outcome_name(stratum.outcome, evidence), evidence.settings.confidence
    if fit.slope is None:
        return f"No fit of {outcome} to MACs: {fit.reason}."
    text = f"{capital(outcome)} goes as MACs to the power "
    text += estimate(fit.slope, fit.slope_ci, confidence)
    if slopes.between is not None and slopes.between_ci:
        text += (
            f"; between families alone, {estimate(slopes.between, slopes.between_ci, confidence)}"
        )
    elif slopes.within_ci:
        text += f". Between families alone it is undetermined: {slopes.reason}"
    text += "."
    if held_out := stratum.lead.held_out.get("macs"):
        text = (
            f"With each of {fit.n_families} families left out of the fit in turn, MACs miss its "
            f"{outcome} by a median of {percent(held_out.error)}, and by "
            f"{percent(held_out.worst_error)} for the worst ({held_out.worst}). {text}"
        )
    if fit.status == "singular":
        text += f" The fit is singular: {fit.reason}."
    elif fit.reason:
        text += f" {capital(fit.reason)}."
    if (wide := stratum.calibrated_slopes) and wide.slopes.between is not None:
        text += (
            f" Exploratory: with {count(wide.n_calibration_graphs, 'calibration graph')} added to "
            "widen the range of MACs, the slope between families is "
            f"{estimate(wide.slopes.between, wide.slopes.between_ci, confidence)}."
        )
    return text


def _body(findings: Findings, canvas: Canvas) -> list[Block]:
    for stratum in draw.drawn_strata(findings):
        _draw_against_macs(canvas, findings, stratum)
        if stratum in findings.leading and stratum.rig not in findings.featured[1:]:
            _draw_residuals(canvas, stratum)
    points = pd.DataFrame(
        [  # in logs, as DVC's templates have linear axes
            (
                words.stratum_name(each, findings.evidence),
                row.model,
                row.family,
                math.log10(row.macs),
                row.log_value / math.log(10),
            )
            for each in findings.shown(findings.leading)
            for row in each.rows.itertuples()
        ],
        columns=["condition", "model", "family", "log10_macs", "log10_outcome"],
    )
    return [
        Figure(["macs"], "What each model costs, against its MACs", _caption(findings)),
        Statistics(_statistics(findings)),
        Plot("outcome_against_macs", points),
    ]


def _caption(findings: Findings) -> str:
    text = "A point is one model, per inference, on logarithmic axes. Hover over it for its name."
    if any(each.primary for each in findings.strata):
        text += (
            " The grey lines are the primary fit, one for each task. Hollow points are outside it."
        )
    else:
        text += " The grey line is the fit."
    if any(pair.standing == "primary" for pair in findings.pairs):
        text += " The named points are the primary pairs of question 4."
    flops = [fit for each in findings.strata if (fit := each.plain.predictors.get("flops"))]
    if all(fit.same_as for fit in flops):
        text += " FLOPs are a constant multiple of MACs, and give the same slope and errors."
    else:
        text += " These FLOPs are not a constant multiple of MACs, so question 3 scores them apart."
    if findings.featured or len(findings.strata) > draw.MAX_PANELS:
        text += " Only some rigs are drawn, and the tables hold them all."
    return text


def _statistics(findings: Findings) -> list[Block]:
    strata, level = findings.strata, words.share(findings.evidence.settings.confidence)
    fits = fit_rows(
        strata, lambda own: ({"predictor": k, "of": v} for k, v in own.predictors.items())
    )
    of_macs = fits.query("predictor == 'macs'") if strata else fits

    return [
        "The fit is log y ~ log MACs + (1 | family), by restricted maximum likelihood, and needs "
        "three families. A slope's interval comes from refitting with each family left out (the "
        "jackknife), and needs four. The model's own interval would be too narrow where families "
        "differ in slope.",
        Table(
            "fits",
            fits,
            "The mixed model of log outcome on log MACs",
            "rig outcome fit n_models held_out_error slope family_variance residual_variance "
            "marginal_r2 status reason",
            "A slope of 1 would mean that twice the MACs cost twice as much. The range under an "
            f"estimate is its {level} interval, here and below unless a caption says otherwise. "
            "Variances are in squared natural logs. The file has the same fit for every predictor.",
            shown=of_macs,
        ),
        Table(
            "slopes",
            fit_rows(strata, lambda own: [own.slopes]),
            "Slopes within and between families",
            "rig outcome fit within between reason",
            "A second fit splits log MACs into the family's mean and the rest. The mixed model's "
            "slope is mostly the first, which is about widening one design. Choosing an "
            "architecture depends on the second, which cannot be known when families cover the "
            "same range of MACs.",
        ),
        Table(
            "calibrated_slopes",
            stratum_rows(strata, lambda each: [each.calibrated_slopes]),
            "The same with the calibration graphs",
            "rig outcome n_models n_families within between reason",
            "Exploratory. These graphs were made to teach the cost model, and are no sample of "
            "real models.",
        ),
        Table(
            "correlations",
            fits,
            "Correlations with MACs",
            "rig outcome fit pearson_log spearman pearson_log_family_weighted "
            "spearman_family_weighted",
            "The last two give each family the same weight, however many models it has.",
            shown=of_macs,
            file="fits",
        ),
        Figure(
            ["residuals"],
            "Residuals",
            "Each model over the fixed part of the fit. A family's offset from 1 is what MACs "
            "cannot see, and a tilt within it is a slope of its own. Any hollow point is predicted "
            "out of sample.",
        ),
        Table(
            "anchors",
            stratum_rows(strata, lambda each: each.anchors),
            "Anchors and the control, out of sample",
            "model rig outcome measured predicted error task_in_fit",
            "Predicted by the primary fit. A task outside that fit is given the mean of the fitted "
            "tasks' effects.",
        ),
    ]


def _draw_against_macs(canvas: Canvas, findings: Findings, stratum: Stratum) -> None:
    rows, fit = stratum.rows.set_index("model", drop=False), stratum.lead.macs
    names = draw.model_names(rows, stratum.outcome)
    macs_unit, macs_size = ("millions", 1e6) if rows["macs"].min() >= 1e3 else ("count", 1)
    macs, values = rows["macs"] / macs_size, np.exp(rows["log_value"])
    with canvas.panel_of("macs", stratum) as axes:
        if fit.log_fitted is not None and fit.slope is not None:
            fitted, label = np.exp(fit.log_fitted), f"fit, slope {words.number(fit.slope)}"
            tasks = rows["task"] if stratum.primary else pd.Series("", rows.index)
            for _, own in macs[fitted.index].groupby(tasks):
                ends = [own.idxmin(), own.idxmax()]
                axes.plot(macs[ends], fitted[ends], color=draw.GREY, zorder=1, label=label)
        if len(faint := rows.index[rows["below_detection"] > 0]):
            rings = canvas.dots(axes, macs[faint], values[faint], names[faint], **draw.RING)
            rings.set_label("at detection limit")
        canvas.points(axes, rows["family"], macs, values, names)
        if stratum.precision == "int8":
            _label_primary_pairs(axes, findings, pd.DataFrame({"x": macs, "y": values}))
        outcome = capital(outcome_name(stratum.outcome, findings.evidence))
        draw.log_axis(axes, "x", f"MACs per inference ({macs_unit})")
        draw.log_axis(axes, "y", outcome, stratum.outcome)


def _label_primary_pairs(axes: Axes, findings: Findings, places: pd.DataFrame) -> None:
    lower: dict[str, tuple[float, float]] = {}
    upper: dict[str, tuple[float, float]] = {}
    primary = ((p.standard, p.depthwise) for p in findings.pairs if p.standing == "primary")
    for members in list(dict.fromkeys(primary))[:_LABELLED_PAIRS]:
        if set(members) <= set(places.index):
            ends = places.loc[list(members)].sort_values("y")
            axes.plot(ends["x"], ends["y"], color=draw.INK, linewidth=0.8, zorder=1.5)
            low, high = ({model: (x, y)} for model, x, y in ends.itertuples())
            lower, upper = lower | low, upper | high
    draw.call_out(axes, upper, above=True)
    draw.call_out(axes, lower, above=False)


def _draw_residuals(canvas: Canvas, stratum: Stratum) -> None:
    if (log_fitted := stratum.lead.macs.log_fitted) is None:
        return
    anchors = {each.model: each.predicted for each in stratum.anchors}
    predicted = pd.Series(np.exp(log_fitted).to_dict() | anchors)
    rows = stratum.rows.set_index("model", drop=False).loc[predicted.index]
    names, ratios = draw.model_names(rows, stratum.outcome), np.exp(rows["log_value"]) / predicted
    with canvas.panel_of("residuals", stratum) as axes:
        canvas.points(axes, rows["family"], predicted, ratios, names)
        axes.axhline(1, color=draw.GREY, zorder=1)
        reach = max(ratios.max(), 1 / ratios.min(), 1.05) ** 1.1
        axes.set_ylim(1 / reach, reach)
        draw.log_axis(axes, "x", "Predicted from MACs", stratum.outcome)
        draw.log_axis(axes, "y", "Observed / predicted (ratio)")


def _json(findings: Findings) -> dict[str, object]:
    wide = [each for each in findings.strata if each.calibrated_slopes]
    return {"calibrated_slopes": [where(each) | jsonable(each.calibrated_slopes) for each in wide]}


def _metrics(stratum: Stratum) -> dict[str, float | None]:
    fit = stratum.lead.macs
    low, high = fit.slope_ci or (None, None)
    return {
        "slope": fit.slope,
        "slope_low": low,
        "slope_high": high,
        "macs_error": fit.held_out_error,
    }


SECTION = Section(
    "tracking",
    "1. How well do MACs and FLOPs track energy?",
    "1 MACs",
    _body,
    _answer,
    json=_json,
    metrics=stratum_metrics(_metrics),
)
