"""Our versions of the paper's four figures, which need only the graphs."""

import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import LogNorm
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from opjoule.analysis.corpus import Corpus, describe_corpus
from opjoule.analysis.evidence import Evidence
from opjoule.report.canvas import (
    GREY,
    INK,
    MAX_ROWS,
    PALE,
    RING,
    Canvas,
    label_rows,
    legend,
    log_axis,
    pair_label,
    plain,
)
from opjoule.report.words import count, task_name


def draw_corpus(canvas: Canvas, evidence: Evidence, corpus: Corpus | None = None) -> None:
    corpus = corpus or describe_corpus(evidence)
    if corpus is None or corpus.int8.empty:
        return
    int8, pairs = corpus.int8, corpus.matched
    _composition(canvas, int8)
    if len(pairs):
        closest = pairs.nsmallest(MAX_ROWS, "mac_difference").sort_index(ignore_index=True)
        _mac_differences(canvas, closest, evidence.settings.pair_mac_difference)
        _pair_differences(canvas, closest)
    _shapes(canvas, int8, pairs[pairs["primary"]])


def _composition(canvas: Canvas, int8: pd.DataFrame) -> None:
    groups = int8.groupby(["task", "family"]).size().reset_index(name="models")
    title = f"The corpus: {count(len(int8), 'model')} in {count(len(groups), 'group')}"
    if len(groups) > MAX_ROWS:
        title += f", of which the {MAX_ROWS} largest"
    groups = groups.nlargest(MAX_ROWS, "models").sort_values("task", kind="stable")
    with canvas.panel("paper-1-corpus", title, height_in=0.7 + 0.21 * len(groups)) as axes:
        colours = [canvas.colour(family) for family in groups["family"]]
        bars = axes.barh(range(len(groups)), groups["models"], 0.7, color=colours)
        tasks = [plain(task_name(task), 18) for task in groups["task"]]
        axes.bar_label(bars, tasks, padding=3, fontsize=7, color=GREY)
        label_rows(axes, [plain(family, 24) for family in groups["family"]])
        axes.set(xlabel="Models (count)", xlim=(0, 1.5 * groups["models"].max()))
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))


def _labels(pairs: pd.DataFrame) -> list[str]:
    return list(map(pair_label, pairs["standard"], pairs["depthwise"]))


def _mac_differences(canvas: Canvas, pairs: pd.DataFrame, limit: float) -> None:
    title = "MAC difference of the matched pairs"
    with canvas.panel("paper-2-pairs", title, height_in=0.6 + 0.31 * len(pairs)) as axes:
        colours = [INK if primary else "#b0b0b0" for primary in pairs["primary"]]
        bars = axes.barh(pairs.index, 100 * pairs["mac_difference"], 0.6, color=colours)
        axes.bar_label(bars, fmt="{:.3f}%", padding=3, fontsize=7)
        label_rows(axes, _labels(pairs))
        axes.set(xlabel="MAC difference (% of the pair's mean)", xlim=(0, 125 * limit))
        legend(axes, [Patch(color=INK, label="closest pair of its task")])


def _pair_differences(canvas: Canvas, pairs: pd.DataFrame) -> None:
    series = {
        "macs": ("MACs", INK),
        "byte_access_proxy": ("byte-access proxy", GREY),
        "activation_bytes": ("activation bytes", "#c4c4c4"),
    }
    title = "Arithmetic and data within each pair"
    with canvas.panel("paper-3-differences", title, height_in=0.6 + 0.42 * len(pairs)) as axes:
        entries = []
        for offset, (name, (label, colour)) in enumerate(series.items(), start=-1):
            change = 100 * pairs[f"{name}_increase"]
            bars = axes.barh(pairs.index + 0.29 * offset, change, 0.27, color=colour, label=label)
            for row, value in change.items():
                place = max(value, 0), row + 0.29 * offset
                text = f"{value:+.1f}%".replace("-", "−")
                axes.annotate(text, place, (2, -2.3), textcoords="offset points", fontsize=6.5)
            entries.append(bars)
        label_rows(axes, _labels(pairs))
        axes.set_xlim(right=1.25 * axes.get_xlim()[1])
        axes.set_xlabel("Depthwise over standard (% change)")
        legend(axes, entries)


def _shapes(canvas: Canvas, int8: pd.DataFrame, closest: pd.DataFrame) -> None:
    int8 = int8[(int8["arithmetic_intensity"] > 0) & (int8["activation_bytes"] > 0)]
    kilobytes = int8.set_index("model")[["activation_bytes", "byte_access_proxy"]] / 1e3
    title = f"Static shape of the {count(len(int8), 'INT8 graph')}"
    with canvas.panel("paper-4-shapes", title, height_in=3.2) as axes:
        dots = axes.scatter(
            kilobytes["activation_bytes"],
            kilobytes["byte_access_proxy"],
            c=int8["arithmetic_intensity"],
            s=24,
            cmap=colormaps["cividis"].resampled(32),
            norm=LogNorm(),
            linewidths=0,
        )
        rim = {"color": PALE, "fillstyle": "none", "markersize": 5, "markeredgewidth": 0.4}
        canvas.dots(axes, kilobytes.iloc[:, 0], kilobytes.iloc[:, 1], kilobytes.index, **rim)
        lines = [
            axes.plot(
                *kilobytes.loc[[pair.standard, pair.depthwise]].to_numpy().T,
                color=INK,
                dashes=(4, 2) if n % 2 == 0 else (1, 1.5),
                label=plain(f"{pair.standard} to {pair.depthwise}", 50),
            )[0]
            for n, pair in enumerate(closest.itertuples())
        ]
        ends = kilobytes.loc[[*closest["standard"], *closest["depthwise"]]]
        canvas.dots(axes, ends.iloc[:, 0], ends.iloc[:, 1], ends.index, **RING)
        log_axis(axes, "x", "Activation bytes (kB)")
        log_axis(axes, "y", "Byte-access proxy (kB)")
        bar = axes.figure.colorbar(dots, ax=axes, label="Arithmetic intensity (MACs per byte)")
        assert bar.solids is not None
        bar.solids.set(rasterized=False, edgecolor="face")  # keeps the file wholly vector
        bar.ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        bar.ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        bar.ax.yaxis.set_minor_locator(NullLocator())
        legend(axes, lines)
