"""Linux boards beside microcontrollers, which share no model with them."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from opjoule.analysis.findings import Findings
from opjoule.analysis.published.microcontrollers import Microcontrollers
from opjoule.report.canvas import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    Canvas,
    label_rows,
    legend,
    log_axis,
    plain,
)
from opjoule.report.words import number, quantity, rig_name

_KINDS = {False: ("no accelerator", "o", BLUE), True: ("accelerator", "^", ORANGE)}


def draw_platforms(canvas: Canvas, boards: Findings, tiny: Microcontrollers, credit: str) -> None:
    """`credit` is for the microcontrollers."""
    _linux_slopes(canvas, boards)
    rigs = pd.DataFrame(tiny.rigs)
    _tiny_slopes(canvas, rigs.dropna(subset="slope"), credit)
    _energy_per_mac(canvas, rigs, tiny.macs, credit)


def _linux_slopes(canvas: Canvas, boards: Findings) -> None:
    fits = {
        rig_name(each.rig, boards.evidence): each.lead.macs
        for each in boards.conditions
        if each.precision == "int8" and each.lead.macs.slope is not None
    }
    title = "Slope of gross energy on MACs: Linux, INT8"
    with canvas.panel("slopes", title, "linux", 0.6 + 0.19 * len(fits)) as axes:
        for row, fit in enumerate(fits.values()):
            if fit.slope_ci:
                axes.plot(fit.slope_ci, [row, row], color=INK, linewidth=0.7)
        slopes = [fit.slope or 0 for fit in fits.values()]
        names = [f"{rig}: {number(slope)}" for rig, slope in zip(fits, slopes, strict=True)]
        canvas.dots(axes, slopes, range(len(fits)), names, color=BLUE, markersize=4)
        label_rows(axes, [plain(rig, 42) for rig in fits])
        _slope_axis(axes)


def _tiny_slopes(canvas: Canvas, rigs: pd.DataFrame, credit: str) -> None:
    rigs = rigs.sort_values("slope", ignore_index=True)
    title = "Slope of gross energy on MACs: microcontrollers"
    with canvas.panel("slopes", title, "tiny", 0.5 + 0.125 * len(rigs), credit=credit) as axes:
        entries = []
        for accelerator, own in rigs.groupby("accelerator"):
            label, marker, colour = _KINDS[accelerator]
            names = [f"{r.rig} ({r.measured_by}): {number(r.slope)}" for r in own.itertuples()]
            entries.append(canvas.dots(axes, own["slope"], own.index, names, marker=marker))
            entries[-1].set(color=colour, markersize=4, label=label)
        label_rows(axes, [plain(rig, 40) for rig in rigs["rig"]])
        _slope_axis(axes)
        legend(axes, entries)


def _slope_axis(axes: Axes) -> None:
    """From no dependence to a proportional one, so that the two panels compare."""
    for slope in (0, 1):
        axes.axvline(slope, color=GREY, linewidth=0.6)
    axes.set(xlabel="Slope (in logs)", xticks=[0, 0.5, 1])


def _energy_per_mac(canvas: Canvas, rigs: pd.DataFrame, macs: dict[str, int], credit: str) -> None:
    title = "Gross energy per MAC on microcontrollers; a line joins one rig's models"
    with canvas.panel("tiny", title, "per-mac", 3.0, credit=credit) as axes:
        entries = {}
        for rig in rigs.itertuples():
            label, marker, colour = _KINDS[rig.accelerator]
            own = rig.energy_per_mac_j
            places = [list(macs).index(model) for model in own], 1e12 * np.array([*own.values()])
            names = [
                f"{rig.rig} ({rig.measured_by}), {model}: {quantity(value, 'energy_j')} per MAC"
                for model, value in own.items()
            ]
            axes.plot(*places, color=colour, linewidth=0.4, alpha=0.6)
            entries[label] = canvas.dots(axes, *places, names, marker=marker)
            entries[label].set(color=colour, markersize=3, label=label)
        labels = [model.replace("-v", "\nv", 1) for model in macs]
        axes.set_xticks(range(len(macs)), labels, fontsize=7)
        axes.set(xlabel="Model (fewest MACs first)", xlim=(-0.4, len(macs) - 0.6))
        log_axis(axes, "y", "Energy per MAC (pJ)")
        legend(axes, list(entries.values()))
