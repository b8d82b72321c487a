"""Question 3: do memory metrics or latency predict energy better than MACs?"""

from collections.abc import Iterator
from functools import partial
from statistics import median
from typing import Any

import numpy as np
import pandas as pd

from opjoule.analysis.evidence import Evidence
from opjoule.analysis.findings import LATENCY, Findings, Misses, having, misses_of, typical_error
from opjoule.analysis.questions.q3_predictors import (
    ADDITIVE,
    PER_OPERATOR,
    POWER,
    WITH_ACTIVATIONS,
    HeldOut,
)
from opjoule.analysis.questions.strata import Fits, Stratum
from opjoule.analysis.suspect_readings import setup_name
from opjoule.report import draw, words
from opjoule.report.draw import Canvas
from opjoule.report.rows import Row, fit_rows, jsonable, stratum_metrics, stratum_rows
from opjoule.report.section import Answer, Block, Figure, Plot, Section, Statistics, Table
from opjoule.report.words import capital, clearly_below, count, number, percent, predictor_name

PREDICTED = Figure(
    ["overview"],
    "Predicted against observed",
    "Each point is a model, predicted by a fit that never saw its family.",
)
_Styles = dict[str, dict[str, Any]]  # of each predictor's points
_RIGS_FOR_COMPARISON = 3
_MEMORY_VERDICTS = {"better": "improves", "no_evidence": "is not shown to improve"}


def _answer(findings: Findings) -> Answer:
    sentences = words.details(findings, _describe)
    if not (misses := findings.misses):
        verdict = "Not known: no predictor could be scored on a family left out of its fit."
        return Answer(verdict, details=sentences)
    backing = [
        *_test_and_power(findings),
        *_known_in_part(findings),
        *calibration_sentence(findings),
        _about_latency(findings),
    ]
    return Answer(_verdict(findings, misses), backing, sentences)


def _verdict(findings: Findings, misses: Misses) -> str:
    """One sentence with every miss that matters, and what the test makes of the bytes' gain."""
    strata = findings.scored
    forms = [name for name in (WITH_ACTIVATIONS, ADDITIVE) if having(strata, name) == strata]
    with_bytes = min(forms, key=partial(typical_error, strata), default=None)
    errors = {name: typical_error(strata, name) for name in (with_bytes, misses.rival) if name}
    if misses.latency_error is not None and having(strata, LATENCY) == strata:
        errors[LATENCY] = misses.latency_error
    if not errors:
        return "Not known: there is nothing to set against MACs."
    figures = words.listing(
        f"{percent(error)} from {predictor_name(name)}"
        for name, error in ({"macs": misses.macs} | errors).items()
    )
    tests = [each.lead.memory_test for each in strata if each.lead.memory_test.n_architectures]
    ending, gains = "", with_bytes and clearly_below(errors[with_bytes], misses.macs)
    if 2 * sum(each.verdict == "better" for each in tests) > len(tests):
        ending = ", and a test confirms that activation bytes help"
        if not gains:
            ending = ", though a test finds that activation bytes lower the mean error"
    elif tests and gains:
        designs = words.extent([each.n_architectures or 0 for each in tests], "{:.0f}".format)
        ending = (
            f", though a test over only {designs} architectures cannot confirm that "
            "activation bytes help"
        )
    return (
        f"The median miss of an unfamiliar model's {words.subject(findings)} is {figures}{ending}."
    )


def _test_and_power(findings: Findings) -> Iterator[str]:
    """The test's result, and the gain that this design could have detected."""
    tests = [each.lead.memory_test for each in findings.scored]
    if not (tested := [each for each in tests if each.verdict != "untested"]):
        yield f"Activation bytes are not tested: {tests[0].reason}."
        return
    passed = sum(each.verdict == "better" for each in tested)
    result = f"passed on {passed} of {len(tested)} rigs and precisions"
    if len(tested) == 1:
        result = "passed" if passed else "did not pass"
    yield f"The one test, of whether activation bytes help on a new architecture, {result}."
    shares = [(each.detectable_gain or 0) / each.macs_error for each in tested if each.macs_error]
    if passed < len(tested) and shares:
        gain = f"only if bytes removed {percent(median(shares))} of the error of MACs"
        if median(shares) >= 1:
            gain = "for no possible gain, even if bytes removed the whole error of MACs"
        yield f"This design would have {words.share(POWER)} power {gain}."


def _known_in_part(findings: Findings) -> Iterator[str]:
    """The best predictor that only some rigs have, if it beats MACs on those."""
    strata = findings.scored
    names = dict.fromkeys(name for each in strata for name in each.lead.held_out if name != LATENCY)
    gains = {
        name: (typical_error(own, name), typical_error(own, "macs"), own)
        for name in names
        if 0 < len(own := having(strata, name)) < len(strata)
    }
    if best := min(gains, key=lambda name: gains[name][0], default=None):
        error, macs, own = gains[best]
        if clearly_below(error, macs):
            rigs = words.listing(words.rig_name(each.rig, findings.evidence) for each in own)
            yield (
                f"{capital(predictor_name(best))}, known only on {rigs}, misses by "
                f"{percent(error)} there, against {percent(macs)} for MACs."
            )


def calibration_sentence(findings: Findings) -> list[str]:
    """What the calibration graphs add, which is never part of the first comparison."""
    taught = [each for each in findings.scored if each.with_calibration]
    if not (gains := [each.with_calibration for each in taught if each.with_calibration]):
        return []

    def change(predictor: str, errors: list[float]) -> str:
        before = having(taught, predictor)
        start = f"from {percent(typical_error(before, predictor))} " if before == taught else ""
        return f"{start}to {percent(median(errors))}"

    rigs = words.listing(each.rig for each in taught)
    graphs = count(max(each.n_calibration_graphs for each in gains), "calibration graph")
    text = f"On {rigs}, learning from {graphs} as well takes the cost model's miss "
    text += change(PER_OPERATOR, [each.per_operator_error for each in gains])
    if macs := [each.macs_error for each in gains if each.macs_error is not None]:
        text += f", and that of MACs {change('macs', macs)}"
    return [f"{text}."]


def _about_latency(findings: Findings) -> str:
    if timed := having(findings.scored, LATENCY):
        contains = "energy contains latency by construction, as it is power × time."
        if timed == findings.scored:
            return f"Latency needs the board, and {contains}"
        error = percent(typical_error(timed, LATENCY))
        return f"Latency misses by {error} where it was recorded, but {contains}"
    if findings.has_energy:
        return "No rig has a latency beside every energy."
    return "Latency is the outcome here, so it cannot be a predictor too."


def _describe(stratum: Stratum, evidence: Evidence) -> str:
    test = stratum.lead.memory_test
    text = f"Activation bytes are not tested: {test.reason}."
    if test.gain is not None and test.gain_confidence is not None:
        interval = words.interval_text(test.gain_ci, test.gain_confidence, number)
        p = "" if test.p_one_sided is None else f" (p = {words.p_value(test.p_one_sided)})"
        text = (
            f"Adding activation bytes to MACs {_MEMORY_VERDICTS[test.verdict]} the prediction of "
            f"{words.outcome_name(stratum.outcome, evidence)} in a one-sided test over "
            f"{test.n_architectures} architectures{p}: the gain in log error is "
            f"{number(test.gain)} {interval}."
        )
    if (costs := stratum.lead.additive) and costs.byte_cost_shown:
        write = partial(words.quantity, outcome=stratum.outcome)
        ends = words.interval_text(
            costs.per_activation_byte_ci, evidence.settings.confidence, write
        )
        text += f" The additive form puts a byte at {write(costs.per_activation_byte)} {ends}."
    elif costs:
        text += " The additive form shows no cost per byte."
    if "macs" in stratum.lead.held_out and (misses := misses_of([stratum])).rival:
        text += (
            f" MACs miss by {percent(misses.macs)}, and the best other predictor that is known for "
            f"every model by {percent(misses.rival_error or 0)} ({predictor_name(misses.rival)})."
        )
    if latency := stratum.lead.held_out.get(LATENCY):
        text += f" Latency misses by {percent(latency.error)}."
    return text


def _body(findings: Findings, canvas: Canvas) -> list[Block]:
    evidence = findings.evidence
    if findings.misses:
        _draw_summaries(canvas, findings, findings.misses.rival)
    for stratum in draw.drawn_strata(findings):
        if stratum.lead.held_out:
            _draw_errors(canvas, stratum)
    caption = (
        "A point is one family's median error. The bar, and the number beside each name, is the "
        "median over models. Every predictor learned from the same models. Errors below 0.1% are "
        "drawn there. Activation bytes are the bytes that a model's layers write."
    )
    errors = [
        (words.stratum_name(each, evidence), name, 100 * own.error)
        for each in findings.shown(findings.leading)
        for name, own in each.lead.held_out.items()
    ]
    return [
        PREDICTED,
        Figure(["errors"], "Error on families left out of the fit, by predictor", caption),
        Figure(
            ["rigs"], "The same errors on every rig", "Each mark is the median over its models."
        ),
        Table(
            "with_calibration",
            stratum_rows(
                [each for each in findings.strata if each.with_calibration],
                lambda each: [
                    {"alone_error": _cost_model_error(each), "gain": each.with_calibration}
                ],
            ),
            "The gain from calibration graphs",
            "rig outcome n_calibration_graphs alone_error per_operator_error macs_error",
            "Left-out errors on the same families. The graphs are learned from, and never scored.",
        ),
        Statistics(_statistics(findings)),
        Plot(
            "held_out_error",
            pd.DataFrame(errors, columns=["condition", "predictor", "error_percent"]),
        ),
    ]


def _statistics(findings: Findings) -> list[Block]:
    strata, confidence = findings.strata, findings.evidence.settings.confidence
    return [
        "Activation bytes get one test: a paired t test of the left-out errors with and without "
        f"their logarithm in the fit, one-sided at {words.share(1 - confidence)}. Each "
        "architecture counts once, as the mean of its families. The left-out errors share most of "
        "their data, so that level is approximate. The test was made one-sided after trials on "
        "simulated data. The ranking of all predictors is descriptive, and its winner is chosen "
        "with hindsight.",
        Table(
            "memory_test",
            fit_rows(strata, lambda own: [own.memory_test]),
            "The one test: MACs against MACs + activation bytes",
            "rig outcome fit macs_error with_activations_error gain detectable_gain p_one_sided "
            "architectures_improved n_architectures verdict aic_change reason",
            "Errors are mean absolute log errors on left-out families, so 0.10 is about 10%. The "
            f"gain has a {words.share(2 * confidence - 1)} interval, which agrees with the "
            f"one-sided test. The test has {words.share(POWER)} power for the gain that it could "
            "detect, given how much these designs (architectures) differ. Where there is a primary "
            "fit, it is the test. AIC often favours activation bytes where they have no effect, so "
            "it decides nothing.",
        ),
        Table(
            "additive",
            fit_rows(strata, lambda own: [own.additive]),
            "The additive form: a fixed cost, MACs and activation bytes",
            "rig outcome fit fixed per_mac mac_exponent per_activation_byte byte_cost_shown",
            "MACs enter with an exponent of their own, and the cost per MAC holds at the median "
            "model. A cost below zero is given as zero. Quote a cost per byte only where it is "
            "shown, which means that its interval clears zero.",
        ),
        Table(
            "held_out",
            fit_rows(strata, _held_out_rows),
            "Left-out errors",
            "predictor rig outcome fit n_models error error_family_weighted error_by_architecture",
            "Where tasks share a design, a left-out family still has its twin in the fit, so the "
            "architecture is also left out whole.",
            shown=fit_rows(findings.shown(strata), _held_out_rows) if findings.featured else None,
        ),
    ]


def _held_out_rows(fits: Fits) -> Iterator[Row]:
    for predictor, held_out in sorted(fits.held_out.items(), key=lambda each: each[1].error):
        fields = {key: value for key, value in jsonable(held_out).items() if key != "by_family"}
        yield {"predictor": predictor, **fields}


def _draw_summaries(canvas: Canvas, findings: Findings, rival: str | None) -> None:
    """MACs beside their best rival: model by model on the first rig, and then rig by rig."""
    styles: _Styles = {"macs": {"color": draw.VERMILION}}
    if rival:
        styles[rival] = {"color": draw.BLUE, "marker": "D"}
    _draw_predicted(canvas, findings.evidence, findings.scored[0], styles)
    styles[LATENCY] = {"color": draw.INK, "marker": "|", "markersize": 7}
    for precision in list(dict.fromkeys(s.precision for s in findings.scored))[: draw.MAX_PANELS]:
        own = [each for each in findings.scored if each.precision == precision]
        if len(own) >= _RIGS_FOR_COMPARISON:
            _draw_by_rig(canvas, findings, own[: draw.MAX_ROWS], styles)


def _draw_predicted(canvas: Canvas, evidence: Evidence, stratum: Stratum, styles: _Styles) -> None:
    outcome, values = stratum.outcome, np.exp(stratum.rows.set_index("model")["log_value"])
    title = (
        f"{capital(words.outcome_name(outcome, evidence))} on {words.setup_of(stratum, evidence)}"
    )
    credit = words.credit_of(stratum.rig, evidence)
    with canvas.panel("overview", title, height_in=2.5, credit=credit) as axes:
        for predictor, style in styles.items():
            held_out = stratum.lead.held_out[predictor]
            # A wild extrapolation is drawn a thousandfold off, which leaves the axes readable.
            ratios = np.exp(draw.thinned(held_out.log_errors).clip(-7, 7))
            measured = values[ratios.index]
            names = [
                f"{model}: {words.quantity(value, outcome)}, missed by {words.signed_percent(miss)}"
                for model, value, miss in zip(ratios.index, measured, ratios - 1, strict=True)
            ]
            dots = canvas.dots(axes, measured, measured * ratios, names, **style)
            label = f"from {_short_name(predictor)}: median miss {percent(held_out.error)}"
            dots.set(markeredgecolor="white", markeredgewidth=0.3, label=label)
        ends = [measured.min(), measured.max()]
        axes.plot(ends, ends, color=draw.GREY, zorder=1, label="a perfect prediction")
        known = "Simulated" if evidence.simulated else "Measured"
        draw.log_axis(axes, "x", f"{known} per inference", outcome)
        draw.log_axis(axes, "y", "Predicted", outcome)


def _draw_by_rig(
    canvas: Canvas, findings: Findings, strata: list[Stratum], styles: _Styles
) -> None:
    title = setup_name(f"Misses of {words.subject(findings)} by rig", strata[0].precision)
    rigs = [draw.plain(words.rig_name(each.rig, findings.evidence), 42) for each in strata]
    with canvas.panel("rigs", title, strata[0].precision, rows=rigs) as axes:
        for predictor, style in styles.items():
            if own := having(strata, predictor):
                misses, label = (
                    np.array([each.miss(predictor) for each in own]),
                    _short_name(predictor),
                )
                rows = list(map(strata.index, own))
                canvas.dots(axes, 100 * misses, rows, map(percent, misses), label=label, **style)
        axes.set(xlim=(0, None), xlabel="Left-out error (%)")
        axes.locator_params(axis="x", nbins=4)
        axes.grid(True)


def _draw_errors(canvas: Canvas, stratum: Stratum) -> None:
    ranked = dict(sorted(stratum.lead.held_out.items(), key=lambda each: each[1].error))
    dots = pd.DataFrame(
        [
            (family, 100 * max(error, 1e-3), row, f"{family}: {percent(error)}")
            for row, held_out in enumerate(ranked.values())
            for family, error in held_out.by_family.items()
        ],
        columns=["family", "error", "row", "name"],
    )
    labels = [_error_label(*each, stratum.lead.n_models) for each in ranked.items()]
    medians = [100 * max(held_out.error, 1e-3) for held_out in ranked.values()]
    with canvas.panel_of("errors", stratum, rows=labels) as axes:
        ticks = canvas.dots(axes, medians, range(len(ranked)), labels, marker="|", zorder=3)
        ticks.set(color=draw.INK, markersize=10, markeredgewidth=1.5, label="median model")
        canvas.points(axes, dots["family"], dots["error"], dots["row"], dots["name"])
        if "macs" in ranked:
            row = list(ranked).index("macs")
            axes.axhspan(row - 0.5, row + 0.5, color="#f0f0f0", linewidth=0, zorder=0)
        draw.log_axis(axes, "x", "Left-out error (%)", ticks=4)


def _short_name(predictor: str) -> str:
    return draw.plain(predictor_name(predictor), 28)


def _error_label(predictor: str, held_out: HeldOut, n_models: int) -> str:
    label = f"{_short_name(predictor)}: {percent(held_out.error)}"
    if held_out.n_models < n_models:
        label += f"\non {held_out.n_models:,} of {n_models:,} models"
    return label


def _cost_model_error(stratum: Stratum) -> float | None:
    costs = stratum.lead.held_out.get(PER_OPERATOR)
    return costs.error if costs else None


def _metrics(stratum: Stratum) -> dict[str, float | None]:
    gain = stratum.with_calibration
    return {
        "per_operator_error": _cost_model_error(stratum),
        "per_operator_error_with_calibration": gain.per_operator_error if gain else None,
        "activation_gain": stratum.lead.memory_test.gain,
    }


SECTION = Section(
    "memory",
    "3. Do memory metrics or latency do better?",
    "3 Predictors",
    _body,
    _answer,
    metrics=stratum_metrics(_metrics),
)
