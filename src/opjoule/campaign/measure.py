"""The way in: run a campaign on a rig, or resume one."""

import logging
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from opjoule.bench.instruments import Instruments, reserved
from opjoule.bench.interfaces import Meter, Target
from opjoule.bench.settings import RigSettings
from opjoule.bench.sim.instruments import SimulatedInstruments
from opjoule.bench.sim.simulation import SimulatedModel, Simulation
from opjoule.bench.thresholds import Validity
from opjoule.campaign.doctor import require_ready
from opjoule.campaign.layers import layer_workloads
from opjoule.campaign.plan import Request, campaign_to_resume, make_manifest
from opjoule.campaign.run import RESUME, Run
from opjoule.campaign.selection import named, select
from opjoule.campaign.trial import TrialRunner
from opjoule.campaign.workloads import Workload, calibration_workloads, frozen_workloads
from opjoule.common.errors import OpjouleError
from opjoule.common.tables import write_table
from opjoule.graph.profile import Profile, load_model
from opjoule.records.campaign import MANIFEST, Campaign, Manifest, open_campaign, row_name, some
from opjoule.records.freeze import Freeze
from opjoule.records.identity import differences
from opjoule.records.lock import writing_campaign
from opjoule.records.register import Register, write_manifest
from opjoule.records.tables import COLUMNS
from opjoule.runtimes.layers import layers_of

logger = logging.getLogger(__name__)

_NOTES = ("boundary", "supply", "cooling", "attached")


def run_campaign(request: Request) -> Campaign:
    """Finish the campaign that has the same plan, or a new one.

    A top-up with nothing to measure returns the latest earlier campaign.
    """
    rig = request.rig
    if request.freeze:
        request = replace(request, rules=frozen_rules(request.freeze))
    with (
        reserved(rig, request.folder),
        tempfile.TemporaryDirectory(prefix="opjoule-") as scratch,
        open_rig(rig, request.seed, request.meter, request.target) as instruments,
    ):
        instruments.board.check_model()
        workloads = _workloads(request, Path(scratch))
        chosen, extends, bridge = select(request, workloads, instruments.identity())
        if not chosen:
            return extends[-1]
        part = {"partial": len(chosen) < len(workloads), "extends": [each.id for each in extends]}
        manifest = make_manifest(request, instruments, chosen, bridge=bridge, **part)
        return open_campaign(_carry_out(request, instruments, chosen, manifest))


def open_rig(
    rig: RigSettings, seed: int, meter: Meter | None = None, target: Target | None = None
) -> Instruments:
    """The rig's parts, real or simulated, to be used in a `with` block."""
    if rig.simulated:
        return SimulatedInstruments(rig, seed, meter, target)
    return Instruments(rig, meter, target)


def frozen_rules(freeze: Freeze) -> Validity:
    return Validity.parse(freeze.manifest.validity, "the freeze's validity thresholds")


def _workloads(request: Request, scratch: Path) -> list[Workload]:
    """All that the request could measure, before any part of it is selected."""
    rig, freeze, seed = request.rig, request.freeze, request.seed
    workloads = frozen_workloads(freeze, rig.precisions) if freeze else [*request.workloads]
    graphs = calibration_workloads(scratch, rig.precisions, seed) if rig.calibration else []
    if not (workloads or graphs):
        raise OpjouleError(f"Rig {rig.name} has nothing to measure. Check `precisions`.")
    if request.per_op:
        wanted = named(workloads + graphs, request.only, request.pairs)
        models = [each for each in wanted if each.role != "calibration"]
        workloads += layer_workloads(models, scratch / "layers", seed)
    return workloads + graphs


def _carry_out(
    request: Request, instruments: Instruments, workloads: Sequence[Workload], manifest: Manifest
) -> Path:
    """Find the manifest's campaign or begin it, finish it, and return its folder."""
    folder = request.folder if request.in_place else request.folder / manifest.id
    if earlier := campaign_to_resume(request, manifest, workloads):
        folder, workloads = earlier.folder, _in_first_families(workloads, earlier)
        if _complete(earlier):
            return folder
        _say_new_notes(earlier.manifest, manifest)
    require_ready(instruments)
    _explain_calibration(workloads)
    with instruments.board.tuned():
        try:
            with writing_campaign(folder):
                # Another command may have written here since the plan was made.
                if not (folder / MANIFEST).exists():
                    write_manifest(folder, manifest)
                elif not earlier:
                    raise OpjouleError(
                        f"Another command has just measured into {folder}. Name a new folder."
                    )
                elif _complete(open_campaign(folder)):
                    return folder
                register = Register(folder, *_static_tables(workloads, instruments.target.runtime))
                if isinstance(instruments, SimulatedInstruments):
                    write_table(_planted(instruments.simulation, workloads), folder / "truth.csv")
                runner = TrialRunner(instruments, request.rules)
                Run(runner, register, folder, {each.name: each for each in workloads}).finish()
        except OSError as error:
            raise OpjouleError(
                f"The campaign in {folder} stopped: {error}. If the disk is full, make room. "
                + RESUME
            ) from error
    return folder


def _complete(campaign: Campaign) -> bool:
    if complete := campaign.finished and not campaign.damage:
        logger.info("%s is already finished.", campaign.folder)
    return complete


def _say_new_notes(then: Manifest, now: Manifest) -> None:
    notes = [{key: each.rig_settings.get(key) for key in _NOTES} for each in (then, now)]
    if changes := "; ".join(differences(*notes)):
        logger.warning("the campaign goes on, and keeps its first notes (%s).", changes)


def _in_first_families(workloads: Sequence[Workload], campaign: Campaign) -> list[Workload]:
    """Like a note, `--family` restarts nothing, and one campaign gives a model one family."""
    first = {}
    with suppress(OpjouleError):  # a damaged table is written anew
        first = {row_name(row): row for row in campaign.models.to_dict("records")}
    kept = [
        replace(each, family=row["family"], architecture=row["architecture"])
        if (row := first.get(each.name))
        else each
        for each in workloads
    ]
    if changes := differences(*({c.name: c.family for c in each} for each in (kept, workloads))):
        logger.warning("the campaign keeps its first families (%s).", some(changes))
    return kept


def _explain_calibration(workloads: Sequence[Workload]) -> None:
    graphs = sum(each.role == "calibration" for each in workloads)
    if 0 < graphs < len(workloads):
        logger.info(
            f"{graphs} of the {len(workloads)} files are calibration graphs: small untrained "
            "networks from which `opjoule predict` learns this rig's costs. To leave them out, use "
            "--no-calibration, or `calibration_graphs: false` in params.yaml."
        )


def _planted(simulation: Simulation, workloads: Sequence[Workload]) -> pd.DataFrame:
    rows = []
    for each in workloads:
        model = SimulatedModel(each.name, each.profile, each.precision, each.references.get("tflm"))
        cost = simulation.plant(model)
        rows.append({"model": each.model, "precision": each.precision} | cost._asdict())
    return pd.DataFrame(rows)


def _static_tables(
    workloads: Sequence[Workload], runtime: str
) -> tuple[pd.DataFrame, pd.DataFrame]:
    models = [
        {column: getattr(each, column) for column in COLUMNS["models"]} | each.profile.predictors()
        for each in workloads
    ]
    operators = [
        {"model": each.model, "precision": each.precision} | row
        for each in workloads
        for row in _operator_rows(each.profile, runtime)
    ]
    counts = dict.fromkeys(("layer_step", "layer_inputs"), "Int64")
    return pd.DataFrame(models).astype(counts), pd.DataFrame(operators)


def _operator_rows(profile: Profile, runtime: str) -> list[dict[str, Any]]:
    """On TFLite Micro also each layer's tensors and options, which decide its kernel."""
    layers = []
    with suppress(OpjouleError):  # its trial says what is wrong with the file
        layers = layers_of(load_model(profile.file)) if runtime == "tflm" else []
    described = {
        layer.step: {key: layer.row()[key] for key in ("inputs", "outputs", "options")}
        for layer in layers
    }
    return [row | described.get(row["step"], {}) for row in profile.operator_rows()]
