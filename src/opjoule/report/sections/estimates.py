"""The study's models on boards that it has not measured, and why its pairs differ there."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.patches import Patch

from opjoule.analysis.estimates import PARTS, Estimates, Gap, Miss, PairEstimate
from opjoule.analysis.findings import Findings
from opjoule.common.units import OUTCOME_NAMES
from opjoule.report import words
from opjoule.report.canvas import (
    BLUE,
    GREY,
    MAX_ROWS,
    ORANGE,
    PALE,
    SKY,
    VERMILION,
    Canvas,
    label_rows,
    legend,
    plain,
)
from opjoule.report.section import Block, Bullets, Figure, Fold, Section, Table, frame, jsonable
from opjoule.report.words import count, extent, listing, percent, times

_MARK = "Estimated."
_FIRST, _DEPTHWISE, _NO_MACS = PARTS[0], PARTS[1], PARTS[-1]
_COLOURS = dict(zip(PARTS, (ORANGE, VERMILION, SKY, BLUE, GREY, PALE), strict=True))
_TRIED = ("measured", "simulated")  # the bases that are trials
_MOST_PAIRS = 4  # that are explained on each board
_SIDES = ("standard", "depthwise")


def _estimates(findings: Findings) -> Estimates:
    assert findings.estimates  # or the section does not apply
    return findings.estimates


def _leading(estimates: Estimates) -> list[PairEstimate]:
    """Each pair once on each board: by its trials if it has any, and by energy before time."""
    leads: dict[tuple[str, ...], PairEstimate] = {}
    for pair in estimates.pairs:
        key = pair.board, pair.standard, pair.depthwise
        if key not in leads or (pair.basis in _TRIED and leads[key].basis not in _TRIED):
            leads[key] = pair
    return list(leads.values())


def _opening(findings: Findings) -> list[str]:
    """The primary pairs on the first board where they are still estimates."""
    pairs = [p for p in _leading(_estimates(findings)) if p.primary and p.basis not in _TRIED]
    pairs = [pair for pair in pairs if pair.board == pairs[0].board][:2]
    if not pairs:
        return []
    doubt = " This is extrapolated." * any(pair.extrapolated for pair in pairs)
    ratios = " and ".join(
        f"{pair.depthwise} takes {times(pair.ratio)} the "
        f"{OUTCOME_NAMES[pair.outcome]} of {pair.standard}"
        for pair in pairs
    )
    return [f"On {pairs[0].board}, with nearly equal MACs, {ratios}.{doubt}"]


def _body(findings: Findings, canvas: Canvas) -> list[Block]:
    estimates = _estimates(findings)
    boards = listing(estimates.models["board"])
    blocks: list[Block] = [
        f"A cost model prices each of the study's files on {boards}, without running it. An "
        "estimate is no trial: it has no test, and enters none of the answers above. Once a board "
        "is measured, its trials take the estimates' place."
    ]
    if estimates.misses:
        blocks += _miss_blocks(estimates.misses, findings.evidence.simulated)
    if estimates.pairs:
        blocks += _pair_blocks(findings, estimates)
    if estimates.gaps:
        blocks += _gap_blocks(estimates, canvas)
    return [*blocks, *_model_blocks(estimates)]


def _pair_blocks(findings: Findings, estimates: Estimates) -> list[Block]:
    first, second = words.pair_sides(findings.evidence)
    leading, sentences = _leading(estimates), []
    for board in dict.fromkeys(pair.board for pair in leading):
        for tried in (True, False):
            if own := [p for p in leading if p.board == board and (p.basis in _TRIED) == tried]:
                sentences.append(_summary(findings, own))
    shown = _rows(sorted(leading, key=lambda pair: not pair.primary)[:MAX_ROWS])
    was_estimated = [("Was estimated", "estimated_ratio", "times")] * bool(estimates.misses)
    table = Table(
        "estimated_pairs",
        frame(jsonable(estimates.pairs)),
        f"{words.capital(second)} over {first}, in INT8",
        [
            (words.capital(second), "depthwise", "text"),
            (words.capital(first), "standard", "text"),
            ("Board", "board", "text"),
            ("Primary", "primary", "remark"),
            ("Outcome", "of", "text"),
            ("Basis", "basis", "text"),
            ("MACs", "mac_ratio", "times"),
            ("Ratio", "ratio", "times"),
            ("Extrapolated", "extrapolated", "remark"),
            *was_estimated,
        ],
        "Unlike question 4's, these ratios are not divided by the ratio of MACs. An interval is "
        "the cost model's, at 90%. An emulated basis counts the kernels' cycles, a calibrated one "
        "also scales them to others' measurements, and a fitted one is fitted on those alone.",
        shown=shown,
        mark=_MARK,
    )
    return [Bullets(sentences, "The matched pairs"), Fold("Each pair", [table])]


def _summary(findings: Findings, pairs: list[PairEstimate]) -> tuple[str, str]:
    """A lead and sentences for pairs of one board, all estimated or all from trials."""
    (first, second), one = words.pair_sides(findings.evidence), pairs[0]
    text = (
        f"In {count(len(pairs), 'pair')}, the {second} model takes "
        f"{extent([pair.ratio for pair in pairs], times)} the {OUTCOME_NAMES[one.outcome]} of the "
        f"{first} one, for {extent([pair.mac_ratio for pair in pairs], times)} the MACs."
    )
    if any(pair.extrapolated for pair in pairs):
        text += " This is extrapolated, since the cost model rests on models unlike these."
    intervals = [pair.ratio_ci for pair in pairs if pair.ratio_ci]
    if unsure := sum(low <= 1 <= high for low, high in intervals):
        text += f" In {unsure} of them the interval holds 1, so either model may be the cheaper."
    return f"{one.board}, {one.basis if one.basis in _TRIED else 'estimated'}", text


def _rows(findings: Sequence[PairEstimate | Miss]) -> pd.DataFrame:
    """Rows for the page, with the outcome in words."""
    rows = frame(jsonable(findings))
    return rows.assign(of=rows.pop("outcome").map(OUTCOME_NAMES))


def _gap_blocks(estimates: Estimates, canvas: Canvas) -> list[Block]:
    explained = []
    for board in dict.fromkeys(gap.board for gap in estimates.gaps):
        gaps = [gap for gap in estimates.gaps if gap.board == board][:_MOST_PAIRS]
        _draw_parts(canvas, board, gaps)
        explained += gaps
    wanted = {(gap.board, name) for gap in explained for name in (gap.standard, gap.depthwise)}
    layers = estimates.layers.assign(layer=estimates.layers["operator"].str.lower())
    table = Table(
        "estimated_layers",
        layers,
        "The primary pairs, layer by layer",
        [
            ("Model", "model", "text"),
            ("Board", "board", "text"),
            ("Operator", "layer", "text"),
            ("Output", "output_shape", "text"),
            ("Kernel", "kernel_path", "text"),
            ("MACs", "macs", "count"),
            ("Time", "latency_s", "seconds"),
        ],
        "The invocation is the interpreter's own time.",
        shown=layers[[key in wanted for key in zip(layers["board"], layers["model"], strict=True)]],
        mark=_MARK,
    )
    return [
        Figure(
            ["estimated_parts"],
            "Where the primary pairs' time goes",
            "From the counted loops of the kernels that each layer would run.",
            mark=_MARK,
        ),
        Bullets([_explain(gap) for gap in explained], "Why they differ, by the estimate's counts"),
        "These counts cannot test the paper's hypothesis, that moving more activations costs more "
        "energy. They take a load or a store as an instruction like any other, add a wait only for "
        "weights and code, and get energy from time at one power. So they give these ratios with "
        "no further cost for that traffic, and only a measurement can show what it adds.",
        Fold("Layer by layer", [table]),
    ]


def _explain(gap: Gap) -> tuple[str, str]:
    """A lead, and the parts of the difference in time, the largest first."""
    time_s, macs, growth_s = gap.parts["latency_s"], gap.parts["macs"], gap.growth()
    total_s = time_s.sum()
    of_time, of_macs = (each["depthwise"] / each["depthwise"].sum() for each in (time_s, macs))
    lead = (
        f"{gap.depthwise} on {gap.board}: {_time(total_s['depthwise'])} against "
        f"{_time(total_s['standard'])} for {gap.standard}"
    )
    parts = {}
    if _FIRST in time_s.index:
        narrow, wide = gap.first_channels
        width = f" writes {wide} channels against {narrow}. It" * (wide != narrow)
        parts[
            f"Its first layer{width} takes {_change(growth_s[_FIRST])}, and is "
            f"{percent(of_time[_FIRST])} of the model's time."
        ] = growth_s[_FIRST]
    later = time_s.index.difference([_FIRST, _NO_MACS])
    if (later_macs := macs.loc[later].sum()).all():
        sentence = (
            f"Its later layers take {_change(growth_s[later].sum())}, for "
            f"{times(later_macs['depthwise'] / later_macs['standard'])} the MACs."
        )
        if macs["depthwise"].get(_DEPTHWISE):
            sentence += (
                f" The depthwise ones do {percent(of_macs[_DEPTHWISE])} of the model's MACs in "
                f"{percent(of_time[_DEPTHWISE])} of its time."
            )
        parts[sentence] = growth_s[later].sum()
    parts[f"Work without MACs takes {_change(growth_s[_NO_MACS])}."] = growth_s[_NO_MACS]
    ordered = sorted(parts, key=lambda sentence: -abs(parts[sentence]))
    stall_s = gap.growth("stall_s").sum()
    waits = f"Within these, waiting for memory takes {_change(stall_s)}."
    if not gap.parts["stall_s"].to_numpy().any():
        waits = "Neither model is counted to wait for memory."
    return lead, " ".join([*ordered, waits])


def _time(seconds: float) -> str:
    return words.quantity(seconds, "latency_s")


def _change(seconds: float) -> str:
    if not seconds:
        return "as long"
    return f"{_time(abs(seconds))} {'more' if seconds > 0 else 'less'}"


def _draw_parts(canvas: Canvas, board: str, gaps: list[Gap]) -> None:
    names = [name for gap in gaps for name in (gap.standard, gap.depthwise)]
    bars = pd.DataFrame([gap.parts["latency_s"][side] for gap in gaps for side in _SIDES])
    bars = bars.reindex(columns=PARTS).fillna(0).reset_index(drop=True)
    unit, size = words.unit_for("latency_s", bars.sum(axis="columns").median())
    title, stamp = f"Time by kind of layer on {board}", "ESTIMATED: not a measurement"
    height_in = 0.7 + 0.25 * len(names)
    with canvas.panel("estimated_parts", title, board, height_in, stamp=stamp) as axes:
        starts = bars.cumsum(axis="columns") - bars
        drawn = [part for part in PARTS if bars[part].any()]
        for part in drawn:
            axes.barh(bars.index, bars[part] / size, 0.7, starts[part] / size, color=_COLOURS[part])
        label_rows(axes, [plain(name, 24) for name in names])
        axes.set_xlabel(f"Estimated latency ({unit})")
        legend(axes, [Patch(color=_COLOURS[part], label=part) for part in drawn])


def _miss_blocks(misses: list[Miss], simulated: bool) -> list[Block]:
    leads: dict[str, Miss] = {}
    for miss in sorted(misses, key=lambda each: each.precision != "int8"):
        leads.setdefault(miss.board, miss)
    trials = "simulated trials" if simulated else "trials"
    sentences = [
        f"On {miss.board}, the estimates of {OUTCOME_NAMES[miss.outcome]} missed the {trials} of "
        f"{count(miss.n_models, f'{miss.precision.upper()} model')} by a median of "
        f"{percent(miss.median_error)}, and by {percent(miss.scaled_error)} once scaled by "
        f"{times(miss.scale)}."
        for miss in leads.values()
    ]
    if simulated:
        sentences.append("A simulator's costs are planted, so this says nothing of the estimates.")
    table = Table(
        "estimate_misses",
        frame(jsonable(misses)),
        f"The estimates against the {trials}",
        [
            ("Board", "board", "text"),
            ("Precision", "precision", "text"),
            ("Outcome", "of", "text"),
            ("Models", "n_models", "count"),
            ("Median miss", "median_error", "percent"),
            ("Worst miss", "worst_error", "percent"),
            ("Scale", "scale", "times"),
            ("Miss once scaled", "scaled_error", "percent"),
        ],
        "The scale is the geometric mean of trials over estimates. In energy it also holds the "
        "difference between what this rig's meter includes and what the estimate's source did.",
        shown=_rows(misses),
    )
    return [Bullets(sentences, "How far the estimates missed"), table]


def _model_blocks(estimates: Estimates) -> list[Block]:
    models = estimates.models
    shown = models.sort_values("precision", key=lambda name: name != "int8", kind="stable")
    table = Table(
        "estimates",
        models,
        "Each model on each board",
        [
            ("Model", "model", "text"),
            ("Board", "board", "text"),
            ("Precision", "precision", "text"),
            ("Basis", "basis", "text"),
            ("Latency", "latency_s", "seconds"),
            ("Gross energy", "gross_energy_j", "joules"),
            ("RAM bytes", "ram_bytes", "count"),
            ("Fits", "fits", "flag"),
        ],
        "Each model is shown in INT8 where it has that file. The CSV file has every precision, "
        "with its intervals, its warnings and what it rests on.",
        shown=shown.drop_duplicates(["model", "board"]),
        mark=_MARK,
    )
    bases = [
        (f"{row['board']}, {row['precision'].upper()}", row["rests_on"])
        for row in shown.dropna(subset="rests_on").drop_duplicates("board").to_dict("records")
    ]
    return [Bullets(bases, "What the estimates rest on"), Fold("Every model", [table])]


def _json(findings: Findings) -> dict[str, Any]:
    estimates = _estimates(findings)
    return {"estimates": {"pairs": jsonable(estimates.pairs), "misses": jsonable(estimates.misses)}}


SECTION = Section(
    "estimates",
    "Estimated, not measured: the models on other boards",
    "Estimates",
    _body,
    applies=lambda findings: findings.estimates is not None,
    opening=_opening,
    json=_json,
)
