"""What every panel shares: size, type, family colours, axes, and the mark of a simulation."""

import html
import io
import math
import re
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import compress, cycle, pairwise, repeat
from typing import Any, Literal

import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from matplotlib.transforms import Bbox
from numpy.typing import ArrayLike

from opjoule.analysis.evidence import Evidence
from opjoule.analysis.findings import Findings, Located
from opjoule.analysis.questions.strata import Stratum
from opjoule.report.words import (
    capital,
    credit_of,
    outcome_name,
    quantity,
    setup_of,
    slug,
    unit_for,
)

WIDTH_IN = 4.0
MAX_PANELS = 16  # of one figure; the tables hold every condition
MAX_POINTS = 600  # of one series; beyond it, every nth is drawn
MAX_ROWS = 40  # of a panel that lists names
INK, GREY, PALE = "#1a1a1a", "#737373", "#e3e3e3"
# Okabe and Ito's colours with Tol's wine and indigo. Markers repeat the distinction.
BLUE, VERMILION, SKY, ORANGE = "#0072b2", "#d55e00", "#56b4e9", "#e69f00"
RING: dict[str, Any] = {"color": INK, "markersize": 8, "fillstyle": "none", "markeredgewidth": 0.6}
_COLOURS = (BLUE, VERMILION, "#009e73", "#cc79a7", ORANGE, SKY, "#882255", "#332288")
_MARKERS = "os^DvPX<>"  # nine against eight colours, so that 72 families all differ
_MAX_LEGEND = 18
_LINE_IN = 0.135
_STYLE: dict[Any, Any] = {
    "font.size": 8,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.linewidth": 0.6,
    "grid.color": PALE,
    "grid.linewidth": 0.5,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "legend.columnspacing": 0.8,
    "legend.handletextpad": 0.4,
    "legend.handlelength": 1.4,
    "lines.linewidth": 1,
    "lines.markersize": 4,
    "text.parse_math": False,  # a $ in a name is a $
    "svg.fonttype": "none",  # text stays text, which an author can edit
    "pdf.fonttype": 42,
}


@dataclass(frozen=True)
class Panel:
    figure: str  # the page's figure that it is part of
    name: str  # of its files
    title: str
    lead: bool  # the others are folded away in the page
    svg: str
    pdf: bytes | None


class Canvas:
    """Collects the panels of one report."""

    def __init__(self, findings: Findings, pdf: bool = False) -> None:
        self._findings, evidence = findings, findings.evidence
        self.panels: list[Panel] = []
        self._names: set[str] = set()
        self._pdf = pdf
        self._styles = _family_styles(evidence)
        self._mark = "SIMULATED: not a measurement" if evidence.simulated else ""
        self._credit = evidence.credit
        self._point_names: list[list[str]] = []  # of the open panel, for each named series

    @contextmanager
    def panel(
        self,
        figure: str,
        title: str,
        key: str = "",
        height_in: float = 3.0,
        lead: bool = True,
        credit: str = "",
        stamp: str = "",
        rows: Sequence[str] = (),
        row_in: float = 0.2,
    ) -> Iterator[Axes]:
        """One drawing of a figure, with a legend of whatever is drawn with a label.

        `credit` replaces the evidence's, and `stamp` warns in red. `rows` name y = 0, 1, … from
        the top down, and then set the height.
        """
        if rows:
            height_in = 0.7 + len(rows) * (row_in + 0.11 * any("\n" in row for row in rows))
        credits = textwrap.wrap(plain(credit or self._credit, 200), 66)
        stamps = [(text, VERMILION) for text in (self._mark, stamp) if text]
        stamps += [(line, GREY) for line in credits]
        self._point_names = []
        name = slug(f"{figure}-{key}", self._names)
        title = plain(title, 140)
        lines = textwrap.wrap(title, 48, break_on_hyphens=False)
        heading = "\n".join(lines + [" "] * len(stamps))  # with room for the stamps
        # The reader's own fonts draw the text, so a glyph that ours lacks does no harm.
        with (
            matplotlib.style.context(["default", _STYLE | {"svg.hashsalt": name + title}]),
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings("ignore", "Glyph .* missing")
            layout = ConstrainedLayoutEngine()
            height_in += _LINE_IN * (len(lines) + len(stamps))
            drawing = Figure((WIDTH_IN, height_in), layout=layout)
            drawing.suptitle(heading, x=0.01, ha="left", fontsize=8, fontweight="bold")
            axes = drawing.add_subplot()
            if rows:
                label_rows(axes, rows)
            yield axes
            labelled = {each.get_label(): each for each in axes.get_legend_handles_labels()[0]}
            legend(axes, list(labelled.values()))
            for row, (text, colour) in enumerate(stamps, start=len(lines) + 1):
                height = 1 - (0.02 + _LINE_IN * row) / drawing.get_figheight()
                drawing.text(0.01, height, text, color=colour, fontsize=7)
            layout.execute(drawing)
            drawing.set_layout_engine(None)  # or saving would lay it out and draw it twice more
            for axes in drawing.axes:  # the SVG's ids hash these, whose last bits vary by processor
                axes.set_position(Bbox(axes.get_position().get_points().round(6)))
            svg = _save(
                drawing, "svg", {"Date": None, "Creator": None, "Format": None, "Type": None}
            )
            pdf = _save(drawing, "pdf", {"CreationDate": None}) if self._pdf else None
        named = _with_point_names(svg.decode(), self._point_names)
        self.panels.append(Panel(figure, name, title, lead, _lean(named), pdf))

    def panel_of(
        self, figure: str, finding: Located, about: str = "", rows: Sequence[str] = ()
    ) -> AbstractContextManager[Axes]:
        """A panel about one outcome of one rig and precision, with its title and credit."""
        evidence, rig, outcome = self._findings.evidence, finding.rig, finding.outcome
        title = f"{capital(outcome_name(outcome, evidence))} on {setup_of(finding, evidence)}"
        title += f": {about}" * bool(about)
        key, lead = f"{rig}-{finding.precision}-{outcome}", self._findings.leads(rig, outcome)
        return self.panel(figure, title, key, 2.8, lead, credit_of(rig, evidence), rows=rows)

    def dots(
        self, axes: Axes, x: ArrayLike, y: ArrayLike, names: Iterable[str], **style: Any
    ) -> Line2D:
        """Points that show their names on hover."""
        x, y = np.asarray(x, float), np.asarray(y, float)
        drawn = np.isfinite(x) & np.isfinite(y)
        (line,) = axes.plot(x[drawn], y[drawn], linestyle="none", **{"marker": "o", **style})
        line.set_gid(f"named-{len(self._point_names)}")
        self._point_names.append(list(compress(names, drawn)))
        return line

    def colour(self, family: str) -> str:
        return self._styles[family][0]

    def points(
        self, axes: Axes, family: pd.Series, x: pd.Series, y: pd.Series, names: pd.Series
    ) -> None:
        """Points in the style of their families."""
        columns = {"family": family, "x": x, "y": y, "name": names}
        rows = thinned(pd.DataFrame(columns).sort_values("family", kind="stable"))
        groups = rows.groupby("family").indices
        across, up, named = (rows[key].to_numpy() for key in ("x", "y", "name"))
        for name, (colour, marker) in self._styles.items():
            if (own := groups.get(name)) is not None:
                self.dots(
                    axes,
                    across[own],
                    up[own],
                    named[own],
                    marker=marker,
                    color=colour,
                    markersize=4.2 if marker in "osD" or colour == INK else 5.2,
                    markerfacecolor="none" if colour == INK else colour,
                    markeredgecolor=INK if colour == INK else "white",
                    markeredgewidth=0.8 if colour == INK else 0.3,
                    label=f" {plain(name, 24)}",  # a legend skips a label that starts with _
                )


def bars(
    axes: Axes, values: ArrayLike, texts: Iterable[str], place: int = 0, of: int = 1, **style: Any
) -> None:
    """A bar in each row, with a text at its end. Several series each take a `place` in it."""
    lengths, height = np.asarray(values, float), 0.8 / of
    rows = np.arange(len(lengths)) + height * (place - (of - 1) / 2)
    axes.barh(rows, lengths, 0.92 * height, **style)
    for text, end in zip(texts, zip(lengths.clip(0), rows, strict=True), strict=True):
        axes.annotate(text, end, (3, 0), textcoords="offset points", va="center", fontsize=7)
    axes.set_xlim(min(0, 1.1 * axes.dataLim.x0), 1.4 * max(1, axes.dataLim.x1))


def legend(axes: Axes, entries: Sequence[Any]) -> None:
    """Put a legend below the panel, which grows to hold it."""
    if not entries:
        return
    shown = list(entries[:_MAX_LEGEND])
    if more := len(entries) - len(shown):
        shown.append(Line2D([], [], linestyle="none", label=f"and {more} more"))
    labels = [entry.get_label() for entry in shown]
    columns = next(n for n in (3, 2, 1) if n == 1 or _legend_width(labels, n) <= 66)
    drawing = axes.figure
    assert isinstance(drawing, Figure)  # a panel has no subfigures
    drawing.set_figheight(drawing.get_figheight() + 0.1 + 0.15 * math.ceil(len(shown) / columns))
    drawing.legend(shown, labels, loc="outside lower center", ncols=columns)


def _legend_width(labels: list[str], columns: int) -> int:
    """A legend's width in characters, with five for each marker."""
    rows, longer = divmod(len(labels), columns)
    starts = [column * rows + min(column, longer) for column in range(columns + 1)]
    return sum(5 + max(map(len, labels[a:b]), default=0) for a, b in pairwise(starts))


def log_axis(
    axes: Axes, which: Literal["x", "y"], label: str, outcome: str = "", ticks: int = 7
) -> None:
    """Make an axis logarithmic, with plain numbers spaced for what has been drawn.

    An `outcome` is drawn in SI units, and read in the unit that suits its range.
    """
    axes.set(**{f"{which}scale": "log"})
    axis = axes.xaxis if which == "x" else axes.yaxis
    low, high = axes.get_xlim() if which == "x" else axes.get_ylim()
    unit, size = unit_for(outcome, math.sqrt(low * high)) if outcome else ("", 1)
    axis.set_label_text(f"{label} ({unit})" if outcome else label)
    decades = math.log10(high / low)
    if decades < 0.8:
        axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10]))
    else:
        steps = (1, 2, 5) if 3 * decades < ticks else (1, 3) if 2 * decades < ticks else (1,)
        axis.set_major_locator(LogLocator(subs=steps, numticks=ticks + 2 if decades < 6 else 4))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value / size:,.9g}"))
    axis.grid(True)


def label_rows(axes: Axes, labels: Sequence[str]) -> None:
    """Name rows 0, 1, … from the top down."""
    axes.set_yticks(range(len(labels)), labels, fontsize=7)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)


def call_out(axes: Axes, points: dict[str, tuple[float, float]], above: bool) -> None:
    """Name points from the corner that a rising trend leaves empty, each on a line of its own."""
    ordered = sorted(points.items(), key=lambda each: each[1][1], reverse=above)
    for row, (name, place) in enumerate(ordered):
        axes.annotate(
            plain(name, 28),
            place,
            (0.02, 0.96 - 0.075 * row) if above else (0.99, 0.05 + 0.075 * row),
            textcoords="axes fraction",
            ha="left" if above else "right",
            va="center",
            fontsize=7,
            arrowprops={
                "arrowstyle": "-",
                "color": GREY,
                "linewidth": 0.4,
                "relpos": (1 if above else 0, 0.5),
            },
        )


def drawn_strata(findings: Findings) -> list[Stratum]:
    """The strata that get panels of their own, those of the leading outcomes first."""
    if findings.featured:
        first, *others = findings.featured
        return [
            each
            for each in findings.leading
            if each.rig == first or (each.rig in others and each.precision == "int8")
        ]
    return sorted(findings.strata, key=lambda each: each not in findings.leading)[:MAX_PANELS]


def model_names(rows: pd.DataFrame, outcome: str) -> pd.Series:
    """What a model's point shows on hover."""
    values = np.exp(rows["log_value"])
    names = [
        f"{model}: {macs:,.0f} MACs, {quantity(value, outcome)}"
        for model, macs, value in zip(rows["model"], rows["macs"], values, strict=True)
    ]
    return pd.Series(names, rows.index)


def pair_label(standard: str, depthwise: str, limit: int = 24) -> str:
    return f"{plain(depthwise, limit)} /\n{plain(standard, limit)}"


def plain(text: str, limit: int) -> str:
    """One line that XML can hold, shortened in the middle, since names differ at their ends."""
    text = "".join(character if character.isprintable() else " " for character in text)
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[1 - limit // 2 :]}"


def thinned(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.iloc[:: max(1, math.ceil(len(rows) / MAX_POINTS))]


def _family_styles(evidence: Evidence) -> dict[str, tuple[str, str]]:
    """Each family's colour and marker, which stay the same whichever rigs were measured."""
    models = pd.concat([evidence.corpus, evidence.models])
    models = models[models["role"] != "calibration"]
    single = set(models["family"][models["role"].isin(["anchor", "control"])])
    replicated = sorted(set(models["family"]) - single)
    coloured = zip(replicated, zip(cycle(_COLOURS), cycle(_MARKERS)), strict=False)
    black = zip(sorted(single), zip(repeat(INK), cycle(_MARKERS)), strict=False)
    return dict([*coloured, *black])


def _save(drawing: Figure, form: str, metadata: dict[str, None]) -> bytes:
    file = io.BytesIO()
    drawing.savefig(file, format=form, metadata=metadata)
    return file.getvalue()


def _with_point_names(svg: str, names: list[list[str]]) -> str:
    """Gives each point of a named series a title, which a browser shows on hover."""

    def name_series(group: re.Match[str]) -> str:
        titles = (html.escape(plain(name, 200), quote=False) for name in names[int(group[1])])
        return re.sub(
            "(<use [^>]*)/>", lambda use: f"{use[1]}><title>{next(titles)}</title></use>", group[0]
        )

    return re.sub(r'(?s)<g id="named-(\d+)">.*?</g>', name_series, svg)


def _lean(svg: str) -> str:
    """The SVG without its prologue, needless digits, or group ids that would clash in a page."""

    def shorten(tag: re.Match[str]) -> str:
        return re.sub(r"(\.\d{3})\d+", r"\1", " ".join(tag[0].split()))

    svg = re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :])
    return re.sub(r"\n +<", "\n<", re.sub(r"<[^>]*>", shorten, svg))
