"""The study's models on boards that it has not measured, and why its pairs differ there."""

from typing import Any

import pandas as pd
from matplotlib.patches import Patch

from opjoule.analysis.estimates import PARTS, TRIED, EstimateTables
from opjoule.analysis.findings import Findings
from opjoule.common.units import OUTCOME_NAMES
from opjoule.report import draw, words
from opjoule.report.draw import BLUE, GREY, ORANGE, PALE, SKY, VERMILION, Canvas
from opjoule.report.rows import jsonable
from opjoule.report.section import Block, Bullets, Column, Figure, Fold, Section, Table
from opjoule.report.words import count, extent, percent, times

_MARK = "Estimated."
_FIRST, _DEPTHWISE, _NO_MACS = PARTS[0], PARTS[1], PARTS[-1]
_COLOURS = dict(zip(PARTS, (ORANGE, VERMILION, SKY, BLUE, GREY, PALE), strict=True))
_MOST_PAIRS = 4  # that are explained on each board


def _estimates(findings: Findings) -> EstimateTables:
    assert findings.estimates  # or the section does not apply
    return findings.estimates


def _worded(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(of=rows["outcome"].map(OUTCOME_NAMES)).drop(columns="outcome")


def _leading(pairs: pd.DataFrame) -> pd.DataFrame:
    """Each pair once on each board, by energy if it has that, and the primary ones first."""
    once = _worded(pairs.drop_duplicates(["board", "standard", "depthwise"]))
    once["kind"] = once["basis"].where(once["basis"].isin(TRIED), "estimated")
    return once.sort_values("primary", ascending=False, kind="stable")


def _opening(findings: Findings) -> list[str]:
    """The primary pairs on the first board where they are still estimates."""
    pairs = _estimates(findings).pairs
    if pairs.empty or (pairs := _leading(pairs).query("primary and kind == 'estimated'")).empty:
        return []
    board = pairs["board"].iloc[0]
    pairs = pairs[pairs["board"] == board].head(2)
    ratios = " and ".join(
        f"{pair['depthwise']} takes {times(pair['ratio'])} the {pair['of']} of {pair['standard']}"
        for pair in pairs.to_dict("records")
    )
    doubt = " This is extrapolated." if pairs["extrapolated"].any() else ""
    return [
        f"On the {board} board, {ratios}, for {extent(pairs['mac_ratio'], times)} the MACs.{doubt}"
    ]


def _body(findings: Findings, canvas: Canvas) -> list[Block]:
    estimates = _estimates(findings)
    boards = words.listing(estimates.models["board"])
    blocks: list[Block] = [
        f"A cost model prices each of the study's files on {boards}, without running it. An "
        "estimate is no trial: it has no test, and enters none of the answers above. Once a board "
        "is measured, its trials take the estimates' place."
    ]
    if not estimates.misses.empty:
        blocks += _miss_blocks(estimates.misses)
    if not estimates.pairs.empty:
        blocks += _pair_blocks(estimates, *words.pair_sides(findings.evidence))
        blocks += _layer_blocks(estimates, canvas)
    return [*blocks, *_model_blocks(estimates.models)]


def _miss_blocks(misses: pd.DataFrame) -> list[Block]:
    leads = misses.sort_values("precision", key=lambda name: name != "int8", kind="stable")
    sentences = [
        f"On {miss['board']}, the estimates of {miss['of']} missed the {miss['basis']} trials of "
        f"{count(miss['n_models'], miss['precision'].upper() + ' model')} by a median of "
        f"{percent(miss['median_error'])}, and by {percent(miss['scaled_error'])} once scaled."
        + " A simulator's costs are planted, so that says nothing of them."
        * (miss["basis"] == "simulated")
        for miss in _worded(leads.drop_duplicates(["board", "basis"])).to_dict("records")
    ]
    columns = "board basis precision of n_models median_error worst_error scale scaled_error"
    note = (
        "The scale is the geometric mean of trials over estimates. In energy it also holds the "
        "difference between what this rig's meter includes and what the estimate's source did."
    )
    table = Table(
        "estimate_misses", misses, "Estimates against trials", columns, note, _worded(misses)
    )
    return [Bullets(sentences, "How far the estimates missed"), table]


def _pair_blocks(estimates: EstimateTables, first: str, second: str) -> list[Block]:
    leading, sentences = _leading(estimates.pairs), []
    for (board, kind, outcome), own in leading.groupby(["board", "kind", "of"], sort=False):
        text = (
            f"In {count(len(own), 'pair')}, the {second} model takes {extent(own['ratio'], times)} "
            f"the {outcome} of the {first} one, for {extent(own['mac_ratio'], times)} the MACs."
        )
        if own["extrapolated"].any():
            text += " This is extrapolated, since the cost model rests on models unlike these."
        if unsure := ((own["ratio_low"] <= 1) & (own["ratio_high"] >= 1)).sum():
            text += f" In {count(unsure, 'pair')} the interval holds 1, so either may be cheaper."
        sentences.append((f"{board}, {kind}", text))
    columns: list[str | Column] = [
        (words.capital(second), "depthwise", "text"),
        (words.capital(first), "standard", "text"),
        "board primary of basis mac_ratio ratio extrapolated",
        "" if estimates.misses.empty else "estimated_ratio",
    ]
    note = (
        "Unlike question 4's, these ratios are not divided by the ratio of MACs. An interval is "
        "the cost model's, at 90%. An emulated basis counts the kernels' cycles, a calibrated one "
        "also scales them to others' measurements, and a fitted one is fitted on those alone."
    )
    title, shown = f"{words.capital(second)} over {first}, in INT8", leading.head(draw.MAX_ROWS)
    table = Table("estimated_pairs", estimates.pairs, title, columns, note, shown, mark=_MARK)
    return [Bullets(sentences, "The matched pairs"), Fold("Each pair", [table])]


def _layer_blocks(estimates: EstimateTables, canvas: Canvas) -> list[Block]:
    """Why the primary pairs differ, on the boards whose cycles are counted."""
    primary, sentences, shown = _leading(estimates.pairs).query("primary"), [], []
    for board, layers in estimates.layers.groupby("board", sort=False):
        pairs = primary[primary["board"] == board].head(_MOST_PAIRS)[["standard", "depthwise"]]
        if names := list(dict.fromkeys(pairs.to_numpy().ravel())):
            shown.append(layers[layers["model"].isin(names)])
            _draw(canvas, str(board), _by_part(layers, "latency_s")[names].T)
            sentences += [_explain(str(board), layers, *pair) for pair in pairs.to_numpy()]
    if not shown:
        return []
    columns = "model board operator output_shape kernel_path macs latency_s"
    title, note = "The primary pairs' layers", "The invocation is the interpreter's own time."
    table = Table(
        "estimated_layers", estimates.layers, title, columns, note, pd.concat(shown), mark=_MARK
    )
    caption = "From the counted loops of the kernels that each layer would run."
    return [
        Figure(["estimated_parts"], "Where the primary pairs' time goes", caption, mark=_MARK),
        Bullets(sentences, "Why they differ, by the estimate's counts"),
        "These counts cannot test the paper's hypothesis, that moving more activations costs more "
        "energy. They take a load or a store as an instruction like any other, add a wait only for "
        "weights and code, and get energy from time at one power. So they give these ratios with "
        "no further cost for that traffic, and only a measurement can show what it adds.",
        Fold("Layer by layer", [table]),
    ]


def _by_part(layers: pd.DataFrame, column: str) -> pd.DataFrame:
    """The column's sums, with a row for each of PARTS and a column for each model."""
    return layers.pivot_table(column, "part", "model", "sum").reindex(PARTS).fillna(0)


def _explain(board: str, layers: pd.DataFrame, base: str, other: str) -> tuple[str, str]:
    """A lead, and what makes up the difference in a pair's time, the largest part first."""
    time_s, macs, stall_s = (_by_part(layers, key) for key in ("latency_s", "macs", "stall_s"))
    growth_s, of_time = time_s[other] - time_s[base], time_s[other] / time_s[other].sum()
    narrow, wide = _by_part(layers, "channels").loc[_FIRST, [base, other]]
    width = f" writes {wide:.0f} channels against {narrow:.0f}. It" if wide != narrow else ""
    first = (
        f"Its first layer{width} takes {_change(growth_s[_FIRST])}, and is "
        f"{percent(of_time[_FIRST])} of the model's time."
    )
    later_s, later_macs = growth_s.iloc[1:-1].sum(), macs.iloc[1:-1].sum()
    later = f"Its later layers take {_change(later_s)}"
    later += (
        f", for {times(later_macs[other] / later_macs[base])} the MACs."
        if later_macs[base]
        else "."
    )
    if share := macs[other][_DEPTHWISE] / macs[other].sum():
        later += (
            f" The depthwise ones do {percent(share)} of the model's MACs in "
            f"{percent(of_time[_DEPTHWISE])} of its time."
        )
    rest = f"Work without MACs takes {_change(growth_s[_NO_MACS])}."
    sizes_s = {first: growth_s[_FIRST], later: later_s, rest: growth_s[_NO_MACS]}
    waits = (
        f"Within these, waiting for memory takes {_change((stall_s[other] - stall_s[base]).sum())}."
    )
    if not stall_s[[base, other]].to_numpy().any():
        waits = "Neither model is counted to wait for memory."
    total = time_s.sum().map(lambda seconds: words.quantity(seconds, "latency_s"))
    lead = f"{other} on {board}: {total[other]} against {total[base]} for {base}"
    return lead, " ".join([*sorted(sizes_s, key=lambda text: -abs(sizes_s[text])), waits])


def _change(seconds: float) -> str:
    if not seconds:
        return "as long"
    return f"{words.quantity(abs(seconds), 'latency_s')} {'more' if seconds > 0 else 'less'}"


def _draw(canvas: Canvas, board: str, time_s: pd.DataFrame) -> None:
    """A stacked bar for each row, which is a model."""
    unit, size = words.unit_for("latency_s", time_s.sum(axis="columns").median())
    bars = time_s.loc[:, time_s.any()] / size
    starts = bars.cumsum(axis="columns") - bars
    title, stamp = f"Time by kind of layer on {board}", "ESTIMATED: not a measurement"
    with canvas.panel("estimated_parts", title, board, 0.7 + len(bars) / 4, stamp=stamp) as axes:
        for part in bars.columns:
            axes.barh(range(len(bars)), bars[part], 0.7, starts[part], color=_COLOURS[part])
        draw.label_rows(axes, [draw.plain(name, 24) for name in bars.index])
        axes.set_xlabel(f"Estimated latency ({unit})")
        draw.legend(axes, [Patch(color=_COLOURS[part], label=part) for part in bars.columns])


def _model_blocks(models: pd.DataFrame) -> list[Block]:
    int8_first = models.sort_values("precision", key=lambda name: name != "int8", kind="stable")
    bases = [
        (f"{row['board']}, {row['precision'].upper()}", row["rests_on"])
        for row in int8_first.dropna(subset="rests_on").drop_duplicates("board").to_dict("records")
    ]
    columns = "model board precision basis latency_s gross_energy_j ram_bytes fits"
    note = (
        "The CSV file has every precision, with its intervals, its warnings and what it rests on."
    )
    shown = int8_first.drop_duplicates(["model", "board"])
    table = Table("estimates", models, "Each model on each board", columns, note, shown, mark=_MARK)
    return [Bullets(bases, "What the estimates rest on"), Fold("Every model", [table])]


def _json(findings: Findings) -> dict[str, Any]:
    estimates = _estimates(findings)
    tables = {"pairs": estimates.pairs, "misses": estimates.misses}
    return {"estimates": {name: jsonable(rows.to_dict("records")) for name, rows in tables.items()}}


SECTION = Section(
    "estimates",
    "Estimated, not measured: the models on other boards",
    "Estimates",
    _body,
    applies=lambda findings: findings.estimates is not None,
    opening=_opening,
    json=_json,
)
