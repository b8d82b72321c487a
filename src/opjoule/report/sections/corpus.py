"""The corpus: our versions of the paper's four figures, which need only the graphs."""

from itertools import cycle

import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import LogNorm
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from opjoule.analysis.findings import Findings
from opjoule.report import draw
from opjoule.report.draw import Canvas
from opjoule.report.rows import frame
from opjoule.report.section import Block, Figure, Fold, Section, SideBySide, Table
from opjoule.report.words import capital, count, pair_sides, predictor_name, share, task_name

_STANDINGS = {"primary": draw.INK, "prespecified": "#b0b0b0", "exploratory": "white"}
_COUNTS = {"macs": draw.INK, "byte_access_proxy": draw.GREY, "activation_bytes": "#c4c4c4"}


def _body(findings: Findings, canvas: Canvas) -> list[Block]:
    corpus, settings = findings.corpus, findings.evidence.settings
    assert corpus  # as the section applies
    first, second = pair_sides(findings.evidence)
    pairs = corpus.pairs.nsmallest(draw.MAX_ROWS, "mac_difference").sort_index(ignore_index=True)
    if len(corpus.int8):
        _draw_composition(canvas, corpus.int8)
        if len(pairs):
            _draw_pairs(canvas, pairs, f"{capital(second)} over {first} (% change)")
        _draw_shapes(canvas, corpus.int8, pairs[pairs["standing"] == "primary"])
    planned = not (pairs["standing"] == "exploratory").any()
    figures = [
        Figure(
            ["paper-1-corpus"],
            "Composition of the INT8 corpus",
            "Families of several widths are in colour. Anchors and the control, one model each, "
            "are black.",
        ),
        Figure(
            ["paper-2-pairs"],
            "The prespecified pairs" if planned else "The pairs",
            "Models of one task whose MACs are nearly equal."
            + " An exploratory pair was chosen after some of its trials." * (not planned),
        ),
        Figure(
            ["paper-3-differences"],
            "What differs within a pair",
            "MACs, the byte-access proxy and activation bytes of the same pairs. The proxy is "
            "counted from the graph, and is not measured memory traffic.",
        ),
        Figure(
            ["paper-4-shapes"],
            "Static shapes",
            "Broken lines join the primary pairs. Both axes are logarithmic.",
        ),
    ]
    paper = Table(
        "paper",
        frame(corpus.paper),
        "The paper's numbers beside ours",
        "figure paper ours note",
        "Ours are computed from the converted files, and are blank where these inputs do not give "
        "one. The four matched families were recovered from the paper's numbers, and the other "
        "groups are our own designs.",
    )
    screen = Table(
        "screen",
        corpus.screen,
        "The wider screen",
        [
            (capital(first), "standard", "text"),
            (capital(second), "depthwise", "text"),
            "mac_difference activation_bytes_increase byte_access_proxy_increase",
        ],
        f"Combinations within {share(settings.screen_mac_difference)} in MACs. Models recur across "
        "rows, so this describes and does not test.",
    )
    whose = "These figures"
    if corpus.paper:
        whose = (
            "These are our versions of the four figures in Akojede and Hamzat, “Benchmarking "
            "operation-count proxies for edge-inference energy”. They"
        )
    return [
        f"{whose} are counted from the deployed graphs, and show neither energy nor time.",
        SideBySide(figures),
        paper,
        Fold("More about the corpus", [screen, *_quality(findings.quality)]),
    ]


def _quality(quality: pd.DataFrame | None) -> list[Table]:
    """Each task's own metric, never pooled, and then each model's score with its interval."""
    if quality is None or quality.empty:
        return []
    rows = quality[quality["primary"].astype(bool)]
    rows = rows.assign(
        data=rows["standin"].astype(bool).map({True: "stand-in: meaningless", False: "real"})
    )
    by_task = rows.groupby(["task", "metric", "stage", "standin"], as_index=False).agg(
        models=("model", "nunique"),
        lowest=("value", "min"),
        median=("value", "median"),
        highest=("value", "max"),
        floor=("floor", "max"),
        waived=("waiver", "count"),
        data=("data", "first"),
    )
    scores = ["value", "low", "high", "n_examples", "n_subjects"]
    int8 = rows[rows["stage"] == "int8"]
    by_model = int8.reindex(columns=["model", "task", "metric", "stage", "data", *scores])

    return [
        Table(
            "quality",
            by_task,
            "Task quality",
            "task metric stage data models lowest median highest floor waived",
            "On each task's test split. A score on stand-in data shows only that training and "
            "conversion work.",
        ),
        Table(
            "quality_by_model",
            by_model.rename(columns={"low": "value_low", "high": "value_high"}),
            "Each INT8 model's quality",
            "model task metric stage data value n_examples n_subjects",
            "The range is a 95% interval. Where a task names its subjects, such as speakers, it "
            "allows for one subject's examples being alike.",
        ),
    ]


def _draw_composition(canvas: Canvas, int8: pd.DataFrame) -> None:
    groups = int8.groupby(["task", "family"]).size().reset_index(name="models")
    title = f"The corpus: {count(len(int8), 'model')} in {count(len(groups), 'group')}"
    if len(groups) > draw.MAX_ROWS:
        title += f", of which the {draw.MAX_ROWS} largest"
    groups = groups.nlargest(draw.MAX_ROWS, "models").sort_values("task", kind="stable")
    families = [draw.plain(family, 24) for family in groups["family"]]
    tasks = [draw.plain(task_name(task), 18) for task in groups["task"]]
    with canvas.panel("paper-1-corpus", title, rows=families) as axes:
        draw.bars(axes, groups["models"], tasks, color=list(map(canvas.colour, groups["family"])))
        axes.set_xlabel("Models (count)")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))


def _draw_pairs(canvas: Canvas, pairs: pd.DataFrame, change_label: str) -> None:
    labels = list(map(draw.pair_label, pairs["standard"], pairs["depthwise"]))
    with canvas.panel("paper-2-pairs", "MAC difference of the matched pairs", rows=labels) as axes:
        texts = pairs["mac_difference"].map("{:.3%}\n".format) + pairs["standing"]
        colours = pairs["standing"].map(_STANDINGS)
        draw.bars(axes, 100 * pairs["mac_difference"], texts, color=colours, edgecolor=draw.GREY)
        axes.set_xlabel("MAC difference (% of the pair's mean)")
    title = "Arithmetic and data within each pair"
    with canvas.panel("paper-3-differences", title, rows=labels, row_in=0.38) as axes:
        for place, (name, colour) in enumerate(_COUNTS.items()):
            change = pairs[f"{name}_increase"]
            texts = change.map("{:+.1%}".format).str.replace("-", "−")
            draw.bars(axes, 100 * change, texts, place, 3, color=colour, label=predictor_name(name))
        axes.set_xlabel(change_label)


def _draw_shapes(canvas: Canvas, int8: pd.DataFrame, closest: pd.DataFrame) -> None:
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
        rim = {"color": draw.PALE, "fillstyle": "none", "markersize": 5, "markeredgewidth": 0.4}
        canvas.dots(axes, kilobytes.iloc[:, 0], kilobytes.iloc[:, 1], kilobytes.index, **rim)
        for pair, style in zip(closest.itertuples(), cycle(["--", ":"])):
            line = kilobytes.loc[[pair.standard, pair.depthwise]].to_numpy().T
            label = draw.plain(f"{pair.standard} to {pair.depthwise}", 50)
            axes.plot(*line, style, color=draw.INK, label=label)
        ends = kilobytes.loc[[*closest["standard"], *closest["depthwise"]]]
        canvas.dots(axes, ends.iloc[:, 0], ends.iloc[:, 1], ends.index, **draw.RING)
        draw.log_axis(axes, "x", "Activation bytes (kB)")
        draw.log_axis(axes, "y", "Byte-access proxy (kB)")
        bar = axes.figure.colorbar(dots, ax=axes, label="Arithmetic intensity (MACs per byte)")
        assert bar.solids is not None
        bar.solids.set(rasterized=False, edgecolor="face")  # keeps the file wholly vector
        bar.ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        bar.ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        bar.ax.yaxis.set_minor_locator(NullLocator())


SECTION = Section(
    "corpus", "The corpus", "Corpus", _body, applies=lambda findings: bool(findings.corpus)
)
