"""The study's questions, put to what others measured on Linux boards and on microcontrollers.

Both go through the same analysis as a campaign of our own. MLPerf Tiny's rigs have four models at
most, so they are only described.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from opjoule.analysis.evidence import UNIT, Evidence
from opjoule.analysis.findings import LATENCY, Findings, Misses, having, misses_of
from opjoule.analysis.questions.q1_macs import Tracking, track
from opjoule.analysis.questions.strata import Stratum, fit_strata
from opjoule.analysis.scope import Scope
from opjoule.analysis.statistics import median_error
from opjoule.published import tables
from opjoule.published.credit import BOARD_NAMES, TINY_BOUNDARY, UNVERIFIED, WALL_BOUNDARY

ENERGY = "gross_energy_j"
DEPTHWISE, STANDARD = "ds-cnn", "resnet-8"
_MODELS_FOR_SLOPE = 3
# The rest of opjoule's predictors nearly repeat one of these.
_PREDICTORS = (
    *("macs", "flops", "parameters", "activation_bytes", "byte_access_proxy", "peak_live_bytes"),
    "kernel_cycles",
)
_SHORT_RUNTIMES = {
    "tflite-ruy": "TFLite ruy",
    "tflite-xnnpack": "TFLite XNNPACK",
    "armnn-neon": "ArmNN CPU",
    "armnn-opencl": "ArmNN GPU",
}


@dataclass(frozen=True)
class Headline:
    """How far MACs miss one outcome on one kind of hardware. A study's report quotes these."""

    hardware: str
    microcontroller: bool
    outcome: str
    measured_by: list[str]
    n_models: int  # on the rig and precision that has most
    misses: Misses


@dataclass(frozen=True)
class RigFit:
    """The fit of one INT8 outcome to MACs, which sets the two kinds of board side by side."""

    rig: str
    microcontroller: bool
    outcome: str
    fit: Tracking


@dataclass(frozen=True)
class TinyRigs:
    boundary: str
    macs: dict[str, int]  # of each model's file, fewest first
    repeats: list[str]  # submissions that only give an earlier round's figures again
    rigs: list[dict[str, Any]]  # one for each submission
    # Medians over the rigs with no accelerator.
    median_slope: float
    median_macs_error: float
    # Over every rig that ran both DEPTHWISE and STANDARD.
    depthwise_rigs: int
    depthwise_dearer: int
    median_depthwise_ratio: float


@dataclass(frozen=True)
class PublishedFindings:
    whole: Findings  # of every rig, the Pi 4 first
    # The Linux boards, the microcontrollers with energy, and those with latency alone.
    parts: list[Findings]
    rigs: pd.DataFrame  # what each rig is, and who measured it
    headlines: list[Headline]
    like_with_like: list[RigFit]
    tiny: TinyRigs


def analyse_published() -> PublishedFindings:
    rigs, results = _rigs_and_results()
    evidence, order = _evidence(rigs, results), rigs["rig"].tolist()
    chips = rigs["rig"][rigs["microcontroller"]].tolist()
    timed = replace(evidence, trials=evidence.trials[evidence.trials["rig"].isin(chips)])
    strata = fit_strata(evidence, [ENERGY]) + fit_strata(timed, [LATENCY])
    strata.sort(key=lambda each: order.index(each.rig))
    whole = Findings(evidence, strata, featured=[order[0], *chips])
    whole.platforms.sort(key=lambda each: order.index(each.second))
    linux, metered = {*order} - {*chips}, {each.rig for each in strata if each.outcome == ENERGY}
    parts = [whole.on(own) for own in (linux, metered - linux, {*chips} - metered)]
    headlines = [_headline("Linux boards", parts[0].scored, rigs)]
    for chip in chips:
        int8 = [each for each in whole.leading if (each.rig, each.precision) == (chip, "int8")]
        headlines.append(_headline(evidence.rig_names[chip], int8, rigs))
    fits = _like_with_like(whole, chips)
    return PublishedFindings(whole, parts, rigs, headlines, fits, _describe_tiny())


def _rigs_and_results() -> tuple[pd.DataFrame, pd.DataFrame]:
    """The newest Linux rig of each board, runtime and submitter, and then the microcontrollers."""
    linux = tables.board_rigs().query("chosen").drop(columns="chosen")
    linux = linux.assign(
        credit=linux["credit"] + f" {UNVERIFIED}",
        boundary=WALL_BOUNDARY,
        name=[
            f"{BOARD_NAMES[rig.board]} ({_SHORT_RUNTIMES[rig.runtime]}, {rig.measured_by})"
            for rig in linux.itertuples()
        ],
        microcontroller=False,
    )
    chips = tables.micro_rigs().query("studied")
    chips = chips[["rig", "board", "name", "runtime", "measured_by", "credit"]].assign(
        boundary=chips["boundary"].fillna("latency alone, with no energy"),
        clock=(chips["clock_hz"] / 1e6).map("{:g} MHz".format),
        microcontroller=True,
    )
    rigs = pd.concat([linux, chips], ignore_index=True)
    results = pd.concat(
        [
            tables.board_results().assign(task="ImageNet"),
            tables.micro_results().dropna(subset="family").assign(task="any"),
        ],
        ignore_index=True,
    )
    results = results[results["rig"].isin(rigs["rig"])]
    repeat = (results["repeat_gross_energy_j"] / results[ENERGY] - 1).abs()
    rigs["results"] = rigs["rig"].map(results["rig"].value_counts())
    rigs["repeat_difference"] = rigs["rig"].map(repeat.groupby(results["rig"]).median())
    return rigs, results


def _evidence(rigs: pd.DataFrame, results: pd.DataFrame) -> Evidence:
    models = results[[*UNIT, "family", "task", *_PREDICTORS]].assign(
        architecture=results["family"], role="user", accuracy=results["top1_accuracy"]
    )
    trials = results[[*UNIT, ENERGY, LATENCY]].assign(energy_j=np.nan, below_detection=False)
    chips, linux = rigs[rigs["microcontroller"]], rigs[~rigs["microcontroller"]]
    submitters = " and ".join(linux["measured_by"].unique())
    boards = tables.operators()
    boards = boards[boards["model"].isin(results["model"][results["rig"].isin(linux["rig"])])]
    return Evidence(
        models=models,
        trials=trials,
        predictors=_PREDICTORS,
        operators=pd.concat([boards, tables.micro_operators()], join="inner", ignore_index=True),
        credit=f"{' '.join(chips['credit'].unique())} Measured by {submitters} for MLPerf "
        f"Inference (Apache-2.0). {UNVERIFIED}",
        rig_credits=dict(zip(rigs["rig"], rigs["credit"], strict=True)),
        rig_names=dict(zip(rigs["rig"], rigs["name"], strict=True)),
    )


def _headline(hardware: str, strata: list[Stratum], rigs: pd.DataFrame) -> Headline:
    own = rigs[rigs["rig"].isin([each.rig for each in strata])]
    people, chip = list(own["measured_by"].unique()), bool(own["microcontroller"].all())
    n_models = max(each.plain.n_models for each in strata)
    return Headline(hardware, chip, strata[0].outcome, people, n_models, misses_of(strata))


def _like_with_like(whole: Findings, chips: list[str]) -> list[RigFit]:
    """Each rig's INT8 fits. The Linux boards' latency is fitted for this comparison alone."""
    fits = []
    for each in (each for each in whole.strata if each.precision == "int8"):
        fits.append(RigFit(each.rig, each.rig in chips, each.outcome, each.lead.macs))
        if each.rig not in chips and having([each], LATENCY):
            timed = Scope(each.rows.assign(log_value=np.log(each.rows[LATENCY])))
            fit = track(timed, "macs", whole.evidence.settings.confidence)
            fits.append(RigFit(each.rig, False, LATENCY, fit))
    return fits


def _describe_tiny() -> TinyRigs:
    listed = tables.tiny_rigs()
    results = tables.tiny_results().sort_values("file_macs", kind="stable")
    macs = dict(zip(results["model"], results["file_macs"].tolist(), strict=True))
    rigs = [
        _tiny_rig(rig, results[results["rig"] == rig["rig"]], len(macs))
        for _, rig in listed[~listed["repeat"]].iterrows()
    ]
    table = pd.DataFrame(rigs)
    plain, ratios = table[~table["accelerator"]], table["depthwise_ratio"].dropna()
    return TinyRigs(
        boundary=TINY_BOUNDARY,
        macs=macs,
        repeats=listed.loc[listed["repeat"], "rig"].tolist(),
        rigs=rigs,
        median_slope=float(plain["slope"].median()),
        median_macs_error=float(plain["macs_error"].median()),
        depthwise_rigs=len(ratios),
        depthwise_dearer=int((ratios > 1).sum()),
        median_depthwise_ratio=float(np.median(ratios)),
    )


def _tiny_rig(rig: pd.Series, results: pd.DataFrame, all_models: int) -> dict[str, Any]:
    """A submission with its figures, each of which is missing where it ran too few models."""
    macs, energy_j = (results.set_index("model")[key] for key in ("macs", ENERGY))
    per_mac_j = energy_j / macs
    slope = error = np.nan
    if len(results) >= _MODELS_FOR_SLOPE:
        slope = np.polyfit(np.log(macs), np.log(energy_j), 1)[0]
    if len(results) == all_models:  # each model's energy per MAC is predicted from the others'
        logs = np.log(per_mac_j)
        error = median_error((logs.sum() - logs) / (all_models - 1) - logs)
    described = rig[["rig", "system", "measured_by", "round", "runtime", "accelerator", "credit"]]
    return {
        **described.to_dict(),
        "energy_per_mac_j": per_mac_j.to_dict(),
        "slope": slope,
        "macs_error": error,
        "depthwise_ratio": per_mac_j.get(DEPTHWISE, np.nan) / per_mac_j.get(STANDARD, np.nan),
    }
