"""The report on what others measured: a study's report, with an answer for each kind of board."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

from opjoule.analysis.findings import LATENCY, Findings
from opjoule.analysis.published import (
    DEPTHWISE,
    ENERGY,
    STANDARD,
    PublishedFindings,
    RigFit,
    TinyRigs,
)
from opjoule.published.credit import BOARD_NAMES, MLCOMMONS_NOTICE, UNVERIFIED, WALL_BOUNDARY
from opjoule.report import draw
from opjoule.report.account import Account, analysis_json, answer_of, metrics_json
from opjoule.report.draw import Canvas
from opjoule.report.folder import PAGE, refuse_clashes, save_report
from opjoule.report.opening import INFERRED, INFERRED_ON, Opening, cautions, summarise_published
from opjoule.report.page import report_files
from opjoule.report.rows import frame, jsonable
from opjoule.report.section import Answer, Block, Figure, Fold, Section, Table, Template
from opjoule.report.sections import SECTIONS
from opjoule.report.words import clearly_below, count, extent, listing, number, percent, times

_KINDS = {False: ("Linux boards", draw.BLUE), True: ("microcontrollers", draw.VERMILION)}
_OUTCOMES = {ENERGY: "energy", LATENCY: "latency"}


def write_published_report(published: PublishedFindings, out: Path) -> None:
    refuse_clashes(out)
    account, tiny = _account(published), published.tiny
    link = f"../{PAGE}", "The study's report"
    files = report_files(account, subtitle=" The published evidence", other_report=link)
    more = {
        "notice": MLCOMMONS_NOTICE,
        "headlines": published.headlines,
        "like_with_like": published.like_with_like,
        "rigs": published.rigs.to_dict("records"),
        "microcontrollers": tiny,
    }
    medians = {
        f"microcontrollers.int8.{ENERGY}.slope": tiny.median_slope,
        f"microcontrollers.int8.{ENERGY}.macs_error": tiny.median_macs_error,
        f"microcontrollers.int8.{ENERGY}.depthwise_ratio": tiny.median_depthwise_ratio,
    }
    analysis, metrics = analysis_json(account), metrics_json(account)
    save_report(out, files, analysis | jsonable(more), metrics | jsonable(medians))


def _account(published: PublishedFindings) -> Account:
    whole = published.whole
    additions: dict[str, Callable[[PublishedFindings, Canvas], list[Block]]] = {
        "platforms": _platform_blocks,
        "data": _rig_blocks,
        "methods": lambda *_: [Template("published_methods.html")],
    }

    def extended(section: Section) -> Section:
        def body(findings: Findings, canvas: Canvas) -> list[Block]:
            return [*additions[section.anchor](published, canvas), *section.body(findings, canvas)]

        return replace(section, body=body) if section.anchor in additions else section

    sections = [extended(each) for each in SECTIONS if each.applies(whole)]
    answers = {
        section.anchor: {
            _about(part, published): answer
            for part in published.parts
            if (answer := answer_of(section, part)).verdict
        }
        for section in sections
        if section.answer
    }
    for about, answer in answers["memory"].items():
        if INFERRED_ON in about:
            answers["memory"][about] = replace(answer, backing=[*answer.backing, INFERRED])
    kinds = {"Microcontrollers against Linux boards": _kinds_answer(published)}
    answers["platforms"] = kinds | answers["platforms"]
    answers["pairs"]["Energy on MLPerf Tiny's rigs"] = _tiny_pair_answer(published.tiny)
    summary = summarise_published(published.headlines)
    opening = Opening(
        headline=summary.credit,
        cautions=[*_cautions(published), *cautions(published.parts[0])],
        notice=summary.notice,
        published=summary,
        published_first=True,
    )
    return Account(whole, opening, sections, answers)


def _about(part: Findings, published: PublishedFindings) -> str:
    own = published.rigs[published.rigs["rig"].isin([each.rig for each in part.strata])]
    hardware = listing(own["name"]) if own["microcontroller"].all() else "Linux boards"
    return f"{'Energy' if part.has_energy else 'Latency'} on the {hardware}"


def _cautions(published: PublishedFindings) -> list[str]:
    linux = published.rigs[~published.rigs["microcontroller"]]
    fewest = min(each.rows["macs"].min() for each in published.parts[0].strata)
    sizes = listing(
        f"{each.plain.n_models} models in {each.plain.n_families} families on the "
        f"{part.evidence.rig_names[each.rig]}"
        for part in published.parts[1:]
        for each in part.leading
        if each.precision == "int8"
    )
    return [
        "A rig is one board running one inference runtime, such as TFLite or ArmNN. The "
        f"{len(linux)} Linux rigs cover the {listing(linux['board'].map(BOARD_NAMES))}. Their "
        f"figures are {WALL_BOUNDARY}. The ESP32s' are gross energy of the whole board. Neither is "
        "the study's protocol, which takes off idle power and uses one thread.",
        f"The Linux boards ran only ImageNet classifiers, of {fewest / 1e6:.1f} million MACs and "
        "up. All but ResNet-50 are MobileNets or their close kin, EfficientNet-Lite.",
        f"The microcontrollers' INT8 figures rest on {sizes}. Those families are model-labelled: a "
        "language model grouped the networks by their design, and the labs did not. They differ "
        "far more than the Linux boards' do.",
        "INT8 stands for any 8-bit file. The MobileNets ran as uint8 on Linux and "
        "EfficientNet-Lite as int8, so part of the gap between them may come from the format.",
        "The cost model's method was developed on these Linux measurements, so it may miss by more "
        "on another board. The kernel model counts a file's cycles by prices from an emulator, and "
        "is then fitted like MACs. But the ESP32-S3's clock and caches were inferred from these "
        "same measurements, and the cost of its cache misses partly fitted to them.",
    ]


def _errors(fits: Sequence[RigFit], outcome: str, microcontroller: bool) -> list[float]:
    own = (
        each for each in fits if (each.outcome, each.microcontroller) == (outcome, microcontroller)
    )
    return [each.fit.held_out_error for each in own if each.fit.held_out_error is not None]


def _kinds_answer(published: PublishedFindings) -> Answer:
    """The paper's question, by the same fit to the same outcome at the same precision."""
    worse, backing = {}, []
    for outcome, name in _OUTCOMES.items():
        linux, chips = (_errors(published.like_with_like, outcome, kind) for kind in _KINDS)
        worse[name] = "about as well on both"
        if clearly_below(median(linux), median(chips)):
            worse[name] = "worse on these microcontrollers than on the Linux boards"
        elif clearly_below(median(chips), median(linux)):
            worse[name] = "worse on the Linux boards than on these microcontrollers"
        backing.append(
            f"They miss {name} by {extent(chips, percent)} on "
            f"{count(len(chips), 'microcontroller')}, and by {extent(linux, percent)} on "
            f"{count(len(linux), 'Linux rig')}."
        )
    clauses = [
        f"{how}, for {listing(name for name in worse if worse[name] == how)}"
        for how in dict.fromkeys(worse.values())
    ]
    caveat = (
        "The fit and the precision, INT8, are the same. But the two kinds share no model, so the "
        "platform need not be the cause. On MLPerf Tiny's four models, a simpler fit misses a "
        f"microcontroller's energy by {percent(published.tiny.median_macs_error)}."
    )
    return Answer(f"MACs do {', and '.join(clauses)} (described, not tested).", [*backing, caveat])


def _tiny_pair_answer(tiny: TinyRigs) -> Answer:
    every = "all" if tiny.depthwise_dearer == tiny.depthwise_rigs else f"{tiny.depthwise_dearer} of"
    ratios = pd.DataFrame(tiny.rigs)["depthwise_ratio"].dropna()
    return Answer(
        f"On {every} {count(tiny.depthwise_rigs, 'distinct rig')}, the depthwise DS-CNN costs more "
        "per MAC than ResNet-8.",
        [
            f"The median is {times(tiny.median_depthwise_ratio)} (from {extent(ratios, times)}). "
            "Those two are no matched pair, as ResNet-8 has "
            f"{tiny.macs[STANDARD] / tiny.macs[DEPTHWISE]:.1f} times the MACs."
        ],
    )


def _platform_blocks(published: PublishedFindings, canvas: Canvas) -> list[Block]:
    fits, tiny, names = published.like_with_like, published.tiny, published.whole.evidence.rig_names
    rigs = pd.DataFrame(tiny.rigs)
    credit = (
        f"Measured by {listing(rigs['measured_by'])} for MLPerf Tiny (Apache-2.0). {UNVERIFIED}"
    )
    _draw_kinds(canvas, fits, names)
    _draw_slopes(canvas, [each for each in fits if each.outcome == ENERGY], names)
    per_mac = pd.DataFrame(rigs.pop("energy_per_mac_j").tolist(), columns=list(tiny.macs))
    rigs = rigs.assign(credit=rigs["credit"] + f" {UNVERIFIED}").join(
        per_mac.add_suffix("_energy_per_mac_j")
    )
    like = Table(
        "like_with_like",
        frame({"rig": f.rig, "measure": _OUTCOMES[f.outcome], "fit": f.fit} for f in fits),
        "Energy and latency against MACs on every rig, in INT8",
        "rig measure n_models n_families held_out_error slope",
    )
    slopes = Table(
        "microcontrollers",
        rigs,
        "Each MLPerf Tiny rig",
        "rig measured_by runtime accelerator slope macs_error depthwise_ratio",
        "The miss is the median error of a model's energy per MAC as predicted from the others. "
        f"The boundary is {tiny.boundary}. Each submitter chose its runtime, which is given where "
        "our table records it.",
        credit=credit,
    )
    by_model = Table(
        "microcontrollers-per-mac",
        rigs,
        "Energy per MAC on each MLPerf Tiny rig",
        ["rig", *((model, f"{model}_energy_per_mac_j", "joules") for model in tiny.macs)],
        "MACs are those that ran. From round v1.1, ST's compiler left out a third of MobileNet's.",
        file="microcontrollers",
        credit=credit,
    )
    return [
        Figure(
            ["kinds"],
            "Linux boards and microcontrollers",
            "A point is one rig, in INT8. At a slope of 1, energy is proportional to MACs. Lines "
            "are 95% intervals.",
        ),
        Fold("Each rig's miss and slope", [like]),
        Fold(
            "MLPerf Tiny's rigs, with four models at most",
            [
                f"With no accelerator, their median miss is {percent(tiny.median_macs_error)} and "
                f"their median slope {number(tiny.median_slope)}. So few models allow only a "
                "simpler fit with no interval, which cannot be set against those above.",
                slopes,
                by_model,
            ],
        ),
    ]


def _rig_blocks(published: PublishedFindings, canvas: Canvas) -> list[Block]:
    return [
        Table(
            "rigs",
            published.rigs,
            "The rigs",
            "rig runtime runtime_version round processor clock meter results repeat_difference",
            "The last column is the median difference between a model's run and the one just "
            "before it, in which the meter finds its range.",
        )
    ]


def _draw_kinds(canvas: Canvas, fits: list[RigFit], names: dict[str, str]) -> None:
    rows = [(outcome, kind) for outcome in _OUTCOMES for kind in _KINDS]
    kinds = [f"{_KINDS[kind][0]},\n{_OUTCOMES[outcome]}" for outcome, kind in rows]
    with canvas.panel("kinds", "Misses of MACs, in INT8", "misses", rows=kinds) as axes:
        for place, row in enumerate(rows):
            own = [each for each in fits if (each.outcome, each.microcontroller) == row]
            errors = np.array([each.fit.held_out_error for each in own], float)
            labels = [f"{names[each.rig]}: {percent(each.fit.held_out_error or 0)}" for each in own]
            colour = _KINDS[row[1]][1]
            canvas.dots(axes, 100 * errors, [place] * len(own), labels, color=colour, alpha=0.7)
        draw.log_axis(axes, "x", "Left-out error (%)", ticks=5)


def _draw_slopes(canvas: Canvas, fits: list[RigFit], names: dict[str, str]) -> None:
    title = "Slope of gross energy on MACs, in INT8"
    rigs = [draw.plain(names[each.rig], 42) for each in fits]
    with canvas.panel("kinds", title, "slopes", rows=rigs) as axes:
        for row, each in enumerate(fits):
            slope, colour = each.fit.slope or np.nan, _KINDS[each.microcontroller][1]
            if each.fit.slope_ci:
                axes.plot(each.fit.slope_ci, [row, row], color=draw.INK, linewidth=0.7)
            canvas.dots(axes, [slope], [row], [number(slope)], color=colour)
        for slope in (0, 1):
            axes.axvline(slope, color=draw.GREY, linewidth=0.6)
        axes.set_xlabel("Slope (in logs)")
        axes.locator_params(axis="x", nbins=3)
