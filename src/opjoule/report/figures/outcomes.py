"""The figures behind the four answers."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby, islice

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from opjoule.analysis.comparison import HeldOut
from opjoule.analysis.conditions import Condition
from opjoule.analysis.contrasts import PlatformContrast
from opjoule.analysis.findings import Findings
from opjoule.analysis.pair_ratios import PairRatio
from opjoule.report.canvas import (
    GREY,
    INK,
    MAX_PANELS,
    MAX_ROWS,
    PALE,
    RING,
    Canvas,
    call_out,
    label_rows,
    legend,
    log_axis,
    pair_label,
    plain,
)
from opjoule.report.words import (
    capital,
    credit_of,
    number,
    outcome_name,
    percent,
    predictor_name,
    quantity,
    rig_name,
    setup_name,
    times,
    unit_for,
)

_VERDICT_MARKERS = {"different": "o", "equivalent": "s", "inconclusive": "^"}


def draw_outcomes(canvas: Canvas, findings: Findings) -> None:
    draw = _Drawer(canvas, findings)
    featured = [each for each in findings.conditions if findings.features(each.rig)]
    leads_first = sorted(featured, key=lambda each: not findings.leads(each.rig, each.outcome))
    for condition in leads_first[:MAX_PANELS]:
        draw.against_macs(condition)
        if condition.lead.held_out:
            draw.held_out_errors(condition)
        if findings.leads(condition.rig, condition.outcome):
            draw.residuals(condition)
    contrasts = (each for each in findings.lead_platforms if findings.features(each.second))
    for contrast in islice(contrasts, MAX_PANELS):
        draw.platforms(contrast)
    measured = (pair for pair in findings.pairs if pair.ratio is not None)
    for _, pairs in islice(groupby(measured, lambda pair: (pair.rig, pair.outcome)), MAX_PANELS):
        draw.pairs(list(pairs))


def model_names(rows: pd.DataFrame, outcome: str) -> pd.Series:
    """What a model's point shows on hover."""
    values = np.exp(rows["log_value"])
    names = [
        f"{model}: {macs:,.0f} MACs, {quantity(value, outcome)}"
        for model, macs, value in zip(rows["model"], rows["macs"], values, strict=True)
    ]
    return pd.Series(names, rows.index)


def _error_label(predictor: str, held_out: HeldOut, n_models: int) -> str:
    label = f"{plain(predictor_name(predictor), 28)}: {percent(held_out.error)}"
    if held_out.n_models < n_models:
        label += f"\non {held_out.n_models:,} of {n_models:,} models"
    return label


class _Drawer:
    def __init__(self, canvas: Canvas, findings: Findings) -> None:
        self.canvas, self.findings = canvas, findings

    def _name(self, outcome: str) -> str:
        return outcome_name(outcome, self.findings.evidence)

    @contextmanager
    def _panel(
        self, figure: str, rig: str, precision: str, outcome: str, height_in: float = 2.8
    ) -> Iterator[Axes]:
        name = rig_name(rig, self.findings.evidence)
        title = f"{capital(self._name(outcome))} on {setup_name(name, precision)}"
        key, lead = f"{rig}-{precision}-{outcome}", self.findings.leads(rig, outcome)
        credit = credit_of(rig, self.findings.evidence)
        with self.canvas.panel(figure, title, key, height_in, lead, credit) as axes:
            yield axes

    def against_macs(self, condition: Condition) -> None:
        rows, fit = condition.rows.set_index("model", drop=False), condition.lead.macs
        names = model_names(rows, condition.outcome)
        unit, size = unit_for(condition.outcome, np.exp(rows["log_value"].median()))
        macs, values = rows["macs"] / 1e6, np.exp(rows["log_value"]) / size
        with self._panel("macs", condition.rig, condition.precision, condition.outcome) as axes:
            entries = self.canvas.points(axes, rows["family"], macs, values, names=names)
            if fit.log_fitted is not None and fit.slope is not None:
                fitted = np.exp(fit.log_fitted) / size
                tasks = rows["task"] if condition.primary else pd.Series("", rows.index)
                for _, own in macs[fitted.index].groupby(tasks):
                    ends = [own.idxmin(), own.idxmax()]
                    axes.plot(macs[ends], fitted[ends], color=GREY, zorder=1)
                entries.insert(
                    0, Line2D([], [], color=GREY, label=f"fit, slope {number(fit.slope)}")
                )
            if len(faint := rows.index[rows["below_detection"] > 0]):
                rings = self.canvas.dots(axes, macs[faint], values[faint], names[faint], **RING)
                rings.set_label("at detection limit")
                entries.insert(0, rings)
            self._label_primary_pairs(axes, condition, pd.DataFrame({"x": macs, "y": values}))
            log_axis(axes, "x", "MACs per inference (millions)")
            log_axis(axes, "y", f"{capital(self._name(condition.outcome))} ({unit})")
            legend(axes, entries)

    def _label_primary_pairs(self, axes: Axes, condition: Condition, places: pd.DataFrame) -> None:
        lower: dict[str, tuple[float, float]] = {}
        upper: dict[str, tuple[float, float]] = {}
        primary = (pair for pair in self.findings.pairs if pair.standing == "primary")
        for members in list(dict.fromkeys((p.standard, p.depthwise) for p in primary))[:4]:
            if condition.precision == "int8" and set(members) <= set(places.index):
                ends = places.loc[list(members)].sort_values("y")
                axes.plot(ends["x"], ends["y"], color=INK, linewidth=0.8, zorder=1.5)
                low, high = ({model: (x, y)} for model, x, y in ends.itertuples())
                lower, upper = lower | low, upper | high
        call_out(axes, upper, above=True)
        call_out(axes, lower, above=False)

    def residuals(self, condition: Condition) -> None:
        if (log_fitted := condition.lead.macs.log_fitted) is None:
            return
        predicted = pd.Series(
            np.exp(log_fitted).to_dict()
            | {each.model: each.predicted for each in condition.anchors}
        )
        rows = condition.rows.set_index("model", drop=False).loc[predicted.index]
        names = model_names(rows, condition.outcome)
        unit, size = unit_for(condition.outcome, predicted.median())
        ratios = np.exp(rows["log_value"]) / predicted
        with self._panel(
            "residuals", condition.rig, condition.precision, condition.outcome
        ) as axes:
            entries = self.canvas.points(
                axes, rows["family"], predicted / size, ratios, names=names
            )
            axes.plot(
                [predicted.min() / size, predicted.max() / size], [1, 1], color=GREY, zorder=1
            )
            reach = max(ratios.max(), 1 / ratios.min(), 1.05) ** 1.1
            axes.set_ylim(1 / reach, reach)
            log_axis(axes, "x", f"Predicted from MACs ({unit})")
            log_axis(axes, "y", "Observed / predicted (ratio)")
            legend(axes, entries)

    def held_out_errors(self, condition: Condition) -> None:
        ranked = sorted(condition.lead.held_out.items(), key=lambda each: each[1].error)
        dots = pd.DataFrame(
            [
                (family, 100 * max(error, 1e-3), row, f"{family}: {percent(error)}")
                for row, (_, held_out) in enumerate(ranked)
                for family, error in held_out.by_family.items()
            ],
            columns=["family", "error", "row", "name"],
        )
        labels = [_error_label(*each, condition.lead.n_models) for each in ranked]
        row_in = 0.31 if any("\n" in label for label in labels) else 0.2
        where = condition.rig, condition.precision, condition.outcome
        with self._panel("errors", *where, height_in=0.7 + row_in * len(ranked)) as axes:
            entries = self.canvas.points(
                axes, dots["family"], dots["error"], dots["row"], 3.8, dots["name"]
            )
            medians = [100 * max(held_out.error, 1e-3) for _, held_out in ranked]
            ticks = self.canvas.dots(
                axes, medians, range(len(ranked)), labels, marker="|", label="median model"
            )
            ticks.set(color=INK, markersize=10, markeredgewidth=1.5)
            entries.insert(0, ticks)
            names = [name for name, _ in ranked]
            if "macs" in names:
                row = names.index("macs")
                axes.axhspan(row - 0.5, row + 0.5, color="#f0f0f0", linewidth=0, zorder=0)
            label_rows(axes, labels)
            log_axis(axes, "x", "Left-out error (%)", ticks=4)
            legend(axes, entries)

    def platforms(self, contrast: PlatformContrast) -> None:
        rows, level = contrast.rows, contrast.level
        first, second = np.exp(rows["log_denominator"]), np.exp(rows["log_numerator"])
        (x_unit, x_size), (y_unit, y_size) = (
            unit_for(contrast.outcome, side.median()) for side in (first, second)
        )
        rigs = setup_name(f"{contrast.second} against {contrast.first}", contrast.precision)
        title = f"{capital(self._name(contrast.outcome))}: {rigs}"
        with self.canvas.panel("platforms", title, f"{contrast.first}-{contrast.second}") as axes:
            entries = self.canvas.points(
                axes, rows["family"], first / x_size, second / y_size, names=rows["model"]
            )
            ends = np.array([first.min(), first.max()])
            line = ends / x_size, ends * level.ratio / y_size
            entries[:0] = axes.plot(
                *line, color=GREY, zorder=1, label=f"ratio {times(level.ratio)}"
            )
            log_axis(axes, "x", f"{plain(contrast.first, 44)} ({x_unit})")
            log_axis(axes, "y", f"{plain(contrast.second, 34)} ({y_unit})")
            legend(axes, entries)

    def pairs(self, pairs: list[PairRatio]) -> None:
        pairs = sorted(pairs, key=lambda pair: pair.standing != "primary")[:MAX_ROWS]
        where = pairs[0].rig, "int8", pairs[0].outcome
        with self._panel("pairs", *where, height_in=0.7 + 0.31 * len(pairs)) as axes:
            entries: dict[str, Line2D | Patch] = {}
            for row, pair in enumerate(pairs):
                axes.barh(row, 2 * pair.margin, 1.02, 1 - pair.margin, color=PALE, linewidth=0)
                if pair.ratio_ci:
                    axes.plot(pair.ratio_ci, [row, row], color=INK)
                late = pair.standing == "exploratory"
                label = f"{pair.verdict}, exploratory" if late else pair.verdict
                entries[label] = self.canvas.dots(
                    axes,
                    [pair.ratio or 0],
                    [row],
                    [f"{pair.depthwise} / {pair.standard}: {times(pair.ratio or 0)}"],
                    marker=_VERDICT_MARKERS[pair.verdict],
                    color=INK,
                    markersize=4,
                    markerfacecolor="white" if late else INK,
                    label=label,
                )
            margins = {f"±{100 * pair.margin:g}% margin" for pair in pairs}
            entries["margin"] = Patch(color=PALE, label=" or ".join(sorted(margins)))
            axes.axvline(1, color=GREY, linewidth=0.6)
            axes.use_sticky_edges = False
            label_rows(axes, [pair_label(pair.standard, pair.depthwise) for pair in pairs])
            for text, pair in zip(axes.get_yticklabels(), pairs, strict=True):
                text.set_fontweight("bold" if pair.standing == "primary" else "normal")
            log_axis(axes, "x", "Ratio per MAC (depthwise / standard)", ticks=5)
            legend(axes, list(entries.values()))
