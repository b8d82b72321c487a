"""Question 4: do models with matched MACs differ?"""

from collections import Counter
from itertools import groupby, islice
from statistics import median
from typing import get_args

import pandas as pd

from opjoule.analysis.evidence import Evidence
from opjoule.analysis.findings import Findings
from opjoule.analysis.questions.q4_pairs import NearPairs, PairRatio, Standing
from opjoule.analysis.suspect_readings import setup_name
from opjoule.report import draw, words
from opjoule.report.draw import Canvas
from opjoule.report.rows import frame, metric_names, where
from opjoule.report.section import Answer, Block, Figure, Plot, Section, Statistics, Table
from opjoule.report.words import capital, count, extent, outcome_name, share, subject, times

_NEAR_PAIRS_SHOWN = 10
_FEW_PAIRS = 3  # so few say nothing of what mostly happens
_PAIR_VERDICTS = {
    "different": "a difference beyond",
    "equivalent": "equivalent within",
    "inconclusive": "inconclusive against",
}

_VERDICT_MARKERS = {"different": "o", "equivalent": "s", "inconclusive": "^"}


def _answer(findings: Findings) -> Answer:
    return _answer_listed(findings) if findings.pairs else _answer_near(findings)


def _leading(findings: Findings) -> list[PairRatio]:
    return [pair for pair in findings.pairs if findings.leads(pair.rig, pair.outcome)]


def _answer_listed(findings: Findings) -> Answer:
    leading = _leading(findings)
    sentences = {
        setup_name(rig, "int8"): _tally([p for p in leading if p.rig == rig], findings.evidence)
        for rig in dict.fromkeys(pair.rig for pair in leading)
    }
    measured = [p for p in leading if p.ratio is not None and findings.counts(p.outcome)]
    if not measured:
        return Answer("Not known: no pair was measured whole.", details=sentences)
    standing = min((each.standing for each in measured), key=get_args(Standing).index)
    chosen = [each for each in measured if each.standing == standing]
    verdicts = Counter[str](each.verdict for each in chosen)
    word, outcome = "Not settled: the interval reaches across", "inconclusive"
    if verdicts["different"]:
        word, outcome = "Yes: they differ by more than", "different"
    elif verdicts["equivalent"] == len(chosen):
        word, outcome = "No: they agree within", "equivalent"
    comparisons = count(len(chosen), f"{standing} comparison")
    margin = extent([each.margin for each in chosen], lambda value: f"±{share(value)}")
    departs = ", by settings that depart from the freeze" * any(each.departs for each in chosen)
    first, second = words.pair_sides(findings.evidence)
    return Answer(
        f"{word} the {margin} margin in {verdicts[outcome]} of {comparisons}{departs}.",
        [
            f"Per MAC, the {second} model takes {extent([p.ratio or 0 for p in chosen], times)} "
            f"the {subject(findings)} of the {first} one."
        ],
        sentences,
    )


def _tally(pairs: list[PairRatio], evidence: Evidence) -> str:
    """One rig's primary pairs in full, and then the verdicts of all, by what was fixed for them."""
    text = [_describe(pair, evidence) for pair in pairs if pair.standing == "primary"]
    kinds: dict[str, Counter[str]] = {}
    for pair in sorted(pairs, key=lambda each: each.standing == "exploratory"):
        planned = "reanalysed" if pair.departs else "prespecified"
        kind = "exploratory" if pair.standing == "exploratory" else planned
        kinds.setdefault(kind, Counter())[pair.verdict] += 1
    for kind, verdicts in kinds.items():
        tally = ", ".join(f"{n} {word.replace('_', ' ')}" for word, n in verdicts.most_common())
        text.append(f"Of {count(verdicts.total(), f'{kind} pair')}: {tally}.")
    return " ".join(text)


def _describe(pair: PairRatio, evidence: Evidence) -> str:
    faint = ", with readings at or below the detection limit" if pair.below_detection else ""
    if pair.ratio is None:
        needed = "a net energy above zero for" if faint else "valid trials of"
        return f"No repetition has {needed} both {pair.depthwise} and {pair.standard}{faint}."
    return (
        f"Per MAC, {pair.depthwise} takes {times(pair.ratio)} the "
        f"{outcome_name(pair.outcome, evidence)} of {pair.standard} "
        f"{words.interval_text(pair.ratio_ci, pair.confidence, times)}: "
        f"{_PAIR_VERDICTS[pair.verdict]} the ±{share(pair.margin)} margin{faint}."
    )


def _answer_near(findings: Findings) -> Answer:
    evidence = findings.evidence
    near = [each for each in findings.near_pairs if findings.counts(each.outcome)]
    if not near:
        return Answer(
            needs="an INT8 campaign on a freeze's pairs, or at least models of different families "
            "with nearly equal MACs"
        )
    total, beyond = sum(each.pairs for each in near), sum(each.beyond_margin for each in near)
    widest = max(near, key=lambda each: each.largest_ratio)
    most = count(max(each.pairs for each in near), "pair")
    again = f", of up to {most} on each rig and precision" * (len(near) > 1)
    how_often = "sometimes" if beyond else "do not"
    if beyond > max(total / 2, _FEW_PAIRS):
        how_often = "mostly"
    margin = share(evidence.settings.margin)
    return Answer(
        f"Models with nearly equal MACs {how_often} differ by over {margin} (exploratory).",
        [
            f"They differ that much in {beyond:,} of {count(total, 'comparison')}{again}.",
            "Per MAC, the dearer model typically takes "
            f"{times(median(each.median_ratio for each in near))} the other's {subject(findings)}, "
            f"and at most {times(widest.largest_ratio)}{words.on_rig(findings, widest)}.",
        ],
    )


def _body(findings: Findings, canvas: Canvas) -> list[Block]:
    ratios = [
        (words.stratum_name(p, findings.evidence), f"{p.depthwise} / {p.standard}", p.ratio)
        for p in _leading(findings)
        if p.ratio is not None
    ]
    plot = Plot("pair_ratios", pd.DataFrame(ratios, columns=["condition", "pair", "ratio"]))
    return [*(_listed_blocks if findings.pairs else _near_blocks)(findings, canvas), plot]


def _listed_blocks(findings: Findings, canvas: Canvas) -> list[Block]:
    evidence = findings.evidence
    first, second = words.pair_sides(evidence)
    measured = (pair for pair in findings.pairs if pair.ratio is not None)
    for _, pairs in islice(
        groupby(measured, lambda pair: (pair.rig, pair.outcome)), draw.MAX_PANELS
    ):
        _draw_listed(canvas, list(pairs), f"Ratio per MAC ({second} / {first})")
    table = Table(
        "pairs",
        frame(findings.pairs),
        f"{capital(second)} over {first}, per MAC",
        [
            (capital(second), "depthwise", "text"),
            (capital(first), "standard", "text"),
            "rig outcome standing repetitions ratio verdict latency_ratio power_ratio "
            "below_detection departs",
        ],
        "A pair is exploratory where its campaign's own freeze did not list it, and departs where "
        "its margin or confidence is not that freeze's."
        + " An energy ratio is its latency part times its power part."
        * findings.has_energy,
    )
    return [
        Figure(
            ["pairs"],
            "The pairs against their margin",
            "Each ratio is divided by the pair's MAC ratio, so MACs predict 1. Lines are "
            "intervals, and may be shorter than the marker. Primary pairs are in bold.",
        ),
        "A pair's interval is about those two files on that rig. Pairs of the same two families "
        "are not independent tests. A pair also confounds activation bytes with the efficiency of "
        "its kernels: ESP-NN, for one, picks them by channel count.",
        Statistics(
            [
                "A pair's log ratios are paired by repetition and given a t interval. It is "
                "different if that lies wholly outside the margin, equivalent if wholly inside, "
                "and otherwise inconclusive. The closest pair in MACs of each task is primary.",
                table,
            ]
        ),
    ]


def _near_blocks(findings: Findings, canvas: Canvas) -> list[Block]:
    evidence = findings.evidence
    featured = findings.shown(findings.near_pairs)
    for near in [each for each in featured if each.pairs > 1][: draw.MAX_PANELS]:
        _draw_near(canvas, near, evidence.settings.margin)
    closest = frame(
        {**where(each), "standing": each.standing, "rank": rank, **pair}
        for each in featured
        for rank, pair in enumerate(each.closest.to_dict("records"), start=1)
    )
    by_rig = Table(
        "near_pairs",
        frame(findings.near_pairs),
        "Exploratory pairs, by rig",
        "rig outcome pairs beyond_margin median_ratio largest_ratio",
        "A ratio is the dearer model's cost per MAC over the cheaper one's.",
    )
    by_pair = Table(
        "closest_pairs",
        closest,
        "The exploratory pairs that are closest in MACs",
        "dearer cheaper rig outcome mac_difference ratio",
        shown=closest[closest["rank"] <= _NEAR_PAIRS_SHOWN][: draw.MAX_ROWS] if featured else None,
    )
    caption = (
        "Models of different families whose MACs differ by less than "
        f"{share(evidence.settings.pair_mac_difference)}, for which MACs predict a ratio of 1. "
        "These pairs were chosen after measuring, so there is no test."
    )
    figure = Figure(["near"], "The pairs that are closest in MACs", caption)
    return [figure, Statistics([by_rig, by_pair])]


def _draw_listed(canvas: Canvas, pairs: list[PairRatio], axis_label: str) -> None:
    pairs = sorted(pairs, key=lambda pair: pair.standing != "primary")[: draw.MAX_ROWS]
    labels = [draw.pair_label(pair.standard, pair.depthwise) for pair in pairs]
    with canvas.panel_of("pairs", pairs[0], rows=labels) as axes:
        for row, pair in enumerate(pairs):
            band = f"±{share(pair.margin)} margin"
            axes.barh(row, 2 * pair.margin, 1.02, 1 - pair.margin, color=draw.PALE, label=band)
            if pair.ratio_ci:
                axes.plot(pair.ratio_ci, [row, row], color=draw.INK)
            late = ", exploratory" if pair.standing == "exploratory" else ", departs" * pair.departs
            ratio, marker = pair.ratio or 0, _VERDICT_MARKERS[pair.verdict]
            dot = canvas.dots(axes, [ratio], [row], [times(ratio)], marker=marker, color=draw.INK)
            dot.set(markerfacecolor="white" if late else draw.INK, label=pair.verdict + late)
        axes.axvline(1, color=draw.GREY, linewidth=0.6)
        axes.use_sticky_edges = False
        for text, pair in zip(axes.get_yticklabels(), pairs, strict=True):
            text.set_fontweight("bold" if pair.standing == "primary" else "normal")
        draw.log_axis(axes, "x", axis_label, ticks=5)


def _draw_near(canvas: Canvas, near: NearPairs, margin: float) -> None:
    pairs = near.closest[:_NEAR_PAIRS_SHOWN]
    labels = [draw.pair_label(each.cheaper, each.dearer, 36) for each in pairs.itertuples()]
    with canvas.panel_of("near", near, "exploratory pairs", labels) as axes:
        axes.axvspan(1, 1 + margin, color=draw.PALE, label=f"within the {share(margin)} margin")
        axes.hlines(pairs.index, 1, pairs["ratio"], color=draw.GREY, linewidth=0.6)
        canvas.dots(axes, pairs["ratio"], pairs.index, pairs["ratio"].map(times), color=draw.INK)
        axes.set_xlabel("Per MAC (dearer / cheaper)")
        axes.locator_params(axis="x", nbins=4)


def _metrics(findings: Findings) -> dict[str, float | None]:
    """Each primary pair's ratio, from the campaigns with most repetitions of it."""
    safe, metrics = metric_names(findings), {}
    primary = [pair for pair in _leading(findings) if pair.standing == "primary"]
    taken: set[str] = set()
    members = dict.fromkeys((pair.task, pair.standard, pair.depthwise) for pair in primary)
    names = {key: words.slug(key[0], taken) for key in members}
    for pair in sorted(primary, key=lambda each: each.repetitions):
        name = names[pair.task, pair.standard, pair.depthwise]
        metrics[f"{safe[pair.rig]}.int8.{pair.outcome}.pair_ratio_{name}"] = pair.ratio
    return metrics


SECTION = Section(
    "pairs",
    "4. Do models with matched MACs differ?",
    "4 Pairs",
    _body,
    _answer,
    json=lambda findings: {"pairs": findings.pairs, "near_pairs": findings.near_pairs},
    metrics=_metrics,
)
