"""A cost model from the user's own campaigns or tables, with what they measured directly."""

import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from opjoule.analysis.evidence import Evidence, clear_of_noise
from opjoule.analysis.from_paths import log_remarks, read_sources
from opjoule.analysis.statistics import t_multiplier
from opjoule.common.errors import OpjouleError
from opjoule.common.units import OUTCOMES
from opjoule.costs.board import Board
from opjoule.costs.fitting import MIN_FAMILIES, fit_operator_costs
from opjoule.costs.kernel_costs import KernelCosts, Sample
from opjoule.costs.model import CostModel, layer_shapes
from opjoule.costs.prediction import LEVEL, Measurement, NoEstimate, Reading
from opjoule.costs.saved import shipped_board
from opjoule.graph.file import ModelKey
from opjoule.records.campaign import LAYER, Campaign, Manifest
from opjoule.records.identity import measured_key
from opjoule.runtimes import layers
from opjoule.runtimes.fits import Device
from opjoule.runtimes.litert import NUMBERS

_KEY = ["model", "precision"]
_RUNTIMES = {"litert": "LiteRT", "tflm": "TFLite Micro"}
_STEADY = "Latency is the steady estimate, which leaves out what other programs add to it."
_Subject = tuple[ModelKey, str | None]  # a measurement's `key` and `layer_shapes`


def fit_source(path: Path) -> tuple[CostModel, list[Path]]:
    """The cost model of one campaign or table, and the models' files that it names."""
    try:
        evidence = read_one_rig([path])
    except OpjouleError as error:
        if path.is_dir():
            raise
        raise OpjouleError(
            f"{error} Any flag for a table belongs to `opjoule fit`, whose file --from then takes."
        ) from error
    return cost_model_of(evidence), list(evidence.models.get("path", ()))


def read_one_rig(paths: Sequence[Path], **options: Any) -> Evidence:
    """The `options` are those of `read_sources`."""
    label = shlex.join(map(str, paths))
    try:
        parts = read_sources(paths, **options)
    except OpjouleError as error:
        options["needs_family"] = False
        read_sources(paths, **options)  # which raises any fault but the lack of families
        raise OpjouleError(f"{error} Or use `opjoule fit --board`, which needs none.") from error
    rigs = [rig for part in parts for rig in part.models["rig"].unique()]
    if len(parts) > 1 or len(rigs) > 1:
        if sources := [source for part in parts for source in part.sources]:
            listed = "".join(f"\n  {each.campaign.folder}  ({each.rig})" for each in sources)
            raise OpjouleError(
                f"{label} holds {len(sources)} campaigns, and they are not all of one rig. "
                f"Name those of one:{listed}"
            )
        raise OpjouleError(
            f"{label} mixes several rigs, or measured and simulated rows ({', '.join(rigs)}). "
            f"Choose one, as in `opjoule fit {label} --where rig={rigs[0]} --out costs.json`."
        )
    (evidence,) = parts
    notes = evidence.notes if evidence.tables else evidence.warnings
    if not options.get("needs_family", True):  # a board prices each file anew, at --shape
        notes = [note for note in notes if getattr(note, "code", None) != "open_shape"]
    log_remarks(replace(evidence, notes=notes))
    for source in evidence.sources:
        _refuse_damaged_operators(source.campaign)
    if evidence.tables and evidence.operators.empty:
        raise OpjouleError(
            f"{', '.join(evidence.tables)} has no `file` column. Costs are learned from each "
            "model's operators, so name its .tflite file there."
        )
    return evidence


def cost_model_of(evidence: Evidence) -> CostModel:
    """A campaign on the ESP32-S3 calibrates that chip's kernel costs. Any other rig is fitted."""
    board = _campaigns_board(evidence) if evidence.sources else _tables_board(evidence)
    measurements, outcomes = measurements_in(evidence), outcomes_in(evidence)
    if board.clock_hz and (samples := samples_in(evidence)):
        chip = shipped_board("esp32s3").kernel_costs or KernelCosts()
        with suppress(NoEstimate):  # where no model has a price, the measurements still serve
            return CostModel.of(*chip.calibrated(samples, board, checked=False), measurements)
    costs = fit_operator_costs(evidence.operators, outcomes)
    if costs is None:
        why = (
            f"It has valid results of fewer than {MIN_FAMILIES} families at any one precision, too "
            "few to learn costs from. Measure more, add the calibration graphs with `opjoule "
            "measure --calibration`, or start from a shipped board with `opjoule fit --board`."
        )
        board = replace(board, cautions=(why, *board.cautions))
    elif any(source.campaign.manifest.metered for source in evidence.sources):
        costs = replace(costs, outcomes=OUTCOMES)
    return CostModel.of(costs, board, measurements)


def outcomes_in(evidence: Evidence) -> pd.DataFrame:
    """A row for each model, with the geometric mean of its trials for each of OUTCOMES."""
    outcomes = evidence.models[evidence.models["role"] != LAYER]
    for outcome in OUTCOMES:
        rows = clear_of_noise(evidence.reduced(outcome))
        values = rows[_KEY].assign(**{outcome: np.exp(rows["log_value"].astype(float))})
        outcomes = outcomes.merge(values, on=_KEY, how="left")
    return outcomes


def samples_in(evidence: Evidence) -> list[Sample]:
    """Those of campaigns that record their layers in full, as older ones did not."""
    rows = evidence.operators.reindex(columns=[*_KEY, *layers.COLUMNS])
    rows = rows[rows.groupby(_KEY)["inputs"].transform("count") > 0].astype(object).fillna("")
    try:
        known = {
            key: [layers.Layer.from_row(row) for row in own.to_dict("records")]
            for key, own in rows.groupby(_KEY)
        }
    except (ValueError, KeyError) as error:
        raise _damaged(evidence.sources[-1].campaign) from error
    return [
        Sample(row["model"], row["precision"], known[row["model"], row["precision"]], name, value)
        for row in outcomes_in(evidence).to_dict("records")
        for name in OUTCOMES
        if (value := row[name]) > 0 and (row["model"], row["precision"]) in known
    ]


def measurements_in(evidence: Evidence) -> list[Measurement]:
    """A reading's interval is that of the mean of its trials."""
    subjects = _subjects(evidence.models, evidence.operators, stored=not evidence.sources)
    readings: dict[_Subject, dict[str, Reading]] = {}
    for outcome in OUTCOMES:
        for row in clear_of_noise(evidence.reduced(outcome)).itertuples():
            value, interval = float(np.exp(row.log_value)), None
            if row.trials > 1:
                reach = t_multiplier(row.trials - 1, LEVEL) * row.log_sd / np.sqrt(row.trials)
                interval = (value / float(np.exp(reach)), value * float(np.exp(reach)))
            own = readings.setdefault(subjects[row.model, row.precision], {})
            own[outcome] = Reading(value, interval)
    found = {key: Measurement(key[0], own, layer_shapes=key[1]) for key, own in readings.items()}
    for campaign in (source.campaign for source in evidence.sources):
        subjects = _subjects(campaign.models, campaign.operators, stored=False)
        for row in campaign.suitability.merge(campaign.models[_KEY]).itertuples():
            key, digest = subject = subjects[row.model, row.precision]
            if row.deployed or subject not in readings:
                detail = "" if pd.isna(row.detail) else row.detail
                arena_bytes = None if pd.isna(row.arena_bytes) else int(row.arena_bytes)
                own = readings.get(subject, {})
                found[subject] = Measurement(
                    key, own, bool(row.deployed), detail, arena_bytes, digest
                )
    return list(found.values())


def _subjects(
    models: pd.DataFrame, operators: pd.DataFrame, stored: bool
) -> dict[tuple[str, str], _Subject]:
    """What each model was measured as. A table's files are taken at their `stored` shapes."""
    shapes = operators.reindex(columns=[*_KEY, "output_shape"]).groupby(_KEY)["output_shape"]

    def subject(row: Mapping[str, Any]) -> _Subject:
        if key := ModelKey(row["sha256"]) if stored else measured_key(row):
            return key, None
        name = row["model"], row["precision"]
        own = shapes.get_group(name).astype(object).fillna("") if name in shapes.indices else ()
        return ModelKey(row["sha256"]), layer_shapes(map(str, own))

    return {(row["model"], row["precision"]): subject(row) for row in models.to_dict("records")}


def _campaigns_board(evidence: Evidence) -> Board:
    campaigns = [source.campaign for source in evidence.sources]
    newest = campaigns[-1].manifest
    runtimes = pd.concat([each.trials["runtime"] for each in campaigns]).dropna().unique()
    cautions = [_STEADY] if newest.latency_method == "steady" else []
    cautions += [
        f"{each.id} is unfinished; the costs come from its trials so far."
        for each in campaigns
        if not each.finished
    ]
    return replace(
        _hardware(newest),
        name=evidence.sources[-1].rig,
        simulated=evidence.simulated,
        campaign=" ".join(each.id for each in campaigns),
        runtime=", ".join(_RUNTIMES.get(each, each) for each in runtimes) or None,
        boundary=newest.boundary,
        cautions=tuple(cautions),
    )


def _tables_board(evidence: Evidence) -> Board:
    given = f"As given in {', '.join(evidence.tables)}. opjoule did not measure it."
    name = evidence.models["rig"].iloc[0]
    return Board(name, simulated=evidence.simulated, credit=evidence.credit or given)


def _hardware(manifest: Manifest) -> Board:
    """A board with no more than what the campaign shows of the runtime, the core and the memory."""
    settings, kernels = manifest.rig_settings, manifest.software.get("kernels", "")
    if settings.get("target", "litert") == "litert":
        return Board("")
    if "esp-nn" not in kernels and "esp32s3" not in settings.get("base", ""):
        return Board("", device=Device("cmsis-nn" if "cmsis" in kernels else "tflm"))
    place = settings.get("weights_in", "flash")
    chip = shipped_board("esp32s3").board.with_weights_in("ram" if place == "sram" else place)
    if clock_hz := settings.get("frequency_hz"):
        chip = chip.at_clock(clock_hz / 1e6)
    device = replace(chip.device, runtime="esp-nn-ansi" if "ansi" in kernels else "esp-nn")
    if settings.get("arena_in") == "psram":
        device = replace(device, ram_bytes=device.psram_bytes, largest_block_bytes=None)
    return replace(chip, device=device, hardware=None, power=None, measured_by=None, credit=None)


def _refuse_damaged_operators(campaign: Campaign) -> None:
    operators = campaign.operators.reindex(columns=["operator", "dtype", *NUMBERS])
    numbers = operators[list(NUMBERS)].apply(pd.to_numeric, errors="coerce").astype(float)
    sound = (np.isfinite(numbers) & (numbers >= 0)).all(axis=None)
    if not (sound and (numbers["groups"] > 0).all() and operators["operator"].notna().all()):
        raise _damaged(campaign)


def _damaged(campaign: Campaign) -> OpjouleError:
    return OpjouleError(
        f"{campaign.folder / 'operators.csv'} lacks some operators' sizes. Restore the campaign "
        "from your copy or with `dvc checkout`."
    )
