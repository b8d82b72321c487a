"""The study's questions, put to what others measured on Linux boards and on microcontrollers.

Both go through the same analysis as a campaign of our own. MLPerf Tiny's rigs have four models at
most, so they are only described.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from opjoule.analysis.evidence import UNIT, Evidence
from opjoule.analysis.findings import Findings, Misses
from opjoule.analysis.statistics import median_error
from opjoule.analysis.strata import fit_strata
from opjoule.published import tables
from opjoule.published.credit import BOARD_NAMES, TINY_BOUNDARY, WALL_BOUNDARY

OUTCOME = "gross_energy_j"
UNVERIFIED = "Result not verified by MLCommons Association."
# The rest of opjoule's predictors nearly repeat one of these.
_PREDICTORS = (
    "macs",
    "flops",
    "parameters",
    "activation_bytes",
    "byte_access_proxy",
    "peak_live_bytes",
)
_SHORT_RUNTIMES = {
    "tflite-ruy": "TFLite ruy",
    "tflite-xnnpack": "TFLite XNNPACK",
    "armnn-neon": "ArmNN CPU",
    "armnn-opencl": "ArmNN GPU",
}

DEPTHWISE, STANDARD = "ds-cnn", "resnet-8"
_MODELS_FOR_SLOPE = 3


@dataclass(frozen=True)
class TinyRig:
    rig: str
    system: str
    measured_by: str
    round: str
    runtime: str | None  # where our table records it
    accelerator: bool
    credit: str
    energy_per_mac_j: dict[str, float]  # by model
    slope: float | None  # of log energy on log MACs
    # The median miss of a model's energy per MAC from the others'. It needs every model.
    macs_error: float | None
    depthwise_ratio: float | None  # DEPTHWISE's energy per MAC over STANDARD's


@dataclass(frozen=True)
class TinyRigs:
    boundary: str
    macs: dict[str, int]  # by model, fewest first
    repeats: list[str]  # submissions that only give an earlier round's figures again
    rigs: list[TinyRig]
    # Medians over the rigs with no accelerator.
    median_slope: float
    median_macs_error: float
    # Over every rig that ran both DEPTHWISE and STANDARD.
    depthwise_rigs: int
    depthwise_dearer: int
    median_depthwise_ratio: float


def _describe_tiny() -> TinyRigs:
    listed, results = tables.tiny_rigs(), tables.tiny_results().sort_values("macs", kind="stable")
    macs = dict(zip(results["model"], results["macs"].tolist(), strict=True))
    rigs = [
        _describe(rig, results[results["rig"] == rig["rig"]], len(macs))
        for _, rig in listed[~listed["repeat"]].iterrows()
    ]
    plain = pd.DataFrame([rig for rig in rigs if not rig.accelerator])
    ratios = np.array([rig.depthwise_ratio for rig in rigs if rig.depthwise_ratio])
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


def _describe(rig: pd.Series, results: pd.DataFrame, all_models: int) -> TinyRig:
    macs, energy_j = (results.set_index("model")[key] for key in ("macs", "gross_energy_j"))
    per_mac_j = energy_j / macs
    slope = error = ratio = None
    if len(results) >= _MODELS_FOR_SLOPE:
        slope = float(np.polyfit(np.log(macs), np.log(energy_j), 1)[0])
    if len(results) == all_models:
        logs = np.log(per_mac_j)
        error = median_error((logs.sum() - logs) / (all_models - 1) - logs)
    if {DEPTHWISE, STANDARD} <= set(per_mac_j.index):
        ratio = float(per_mac_j[DEPTHWISE] / per_mac_j[STANDARD])
    return TinyRig(
        **rig[["rig", "system", "measured_by", "round", "accelerator", "credit"]].to_dict(),
        runtime=rig["runtime"] if pd.notna(rig["runtime"]) else None,
        energy_per_mac_j=per_mac_j.to_dict(),
        slope=slope,
        macs_error=error,
        depthwise_ratio=ratio,
    )


@dataclass(frozen=True)
class Headline:
    """How far MACs miss one outcome on one kind of hardware. A study's report quotes these."""

    hardware: str
    microcontroller: bool
    outcome: str
    measured_by: list[str]
    misses: Misses


@dataclass(frozen=True)
class PublishedFindings:
    whole: Findings  # of every rig, the Pi 4 first
    linux: Findings
    rigs: pd.DataFrame  # what each of those is, and who measured it
    tiny: TinyRigs
    headlines: list[Headline]


def analyse_published() -> PublishedFindings:
    rigs = tables.board_rigs()
    rigs = rigs[rigs["chosen"]].drop(columns="chosen")
    rigs["credit"] += f" {UNVERIFIED}"
    results = tables.board_results()
    results = results[results["rig"].isin(rigs["rig"])]
    evidence, order = _evidence(rigs, results), rigs["rig"].tolist()
    strata = sorted(fit_strata(evidence, [OUTCOME]), key=lambda each: order.index(each.rig))
    whole = Findings(evidence, strata, featured=order[:1])
    whole.platforms.sort(key=lambda each: order.index(each.second))
    repeat = (results["repeat_gross_energy_j"] / results[OUTCOME] - 1).abs()
    described = rigs.assign(
        boundary=WALL_BOUNDARY,
        results=rigs["rig"].map(results["rig"].value_counts()),
        repeat_difference=rigs["rig"].map(repeat.groupby(results["rig"]).median()),
    )
    assert whole.misses
    heads = [
        Headline("Linux boards", False, OUTCOME, list(rigs["measured_by"].unique()), whole.misses)
    ]
    return PublishedFindings(whole, whole, described, _describe_tiny(), heads)


def _evidence(rigs: pd.DataFrame, results: pd.DataFrame) -> Evidence:
    models = results[[*UNIT, "family", *_PREDICTORS]].assign(
        architecture=results["family"],
        task="ImageNet",
        role="user",
        accuracy=results["top1_accuracy"],
    )
    trials = results[[*UNIT, OUTCOME, "latency_s"]].assign(
        energy_j=float("nan"), below_detection=False
    )
    submitters = " and ".join(dict.fromkeys(rigs["measured_by"]))
    return Evidence(
        models=models,
        trials=trials,
        predictors=_PREDICTORS,
        operators=tables.operators(),
        credit=f"Measured by {submitters} for MLPerf Inference (Apache-2.0). {UNVERIFIED}",
        rig_credits=dict(zip(rigs["rig"], rigs["credit"], strict=True)),
        rig_names={
            rig.rig: f"{BOARD_NAMES[rig.board]} ({_SHORT_RUNTIMES[rig.runtime]}, {rig.measured_by})"
            for rig in rigs.itertuples()
        },
    )
