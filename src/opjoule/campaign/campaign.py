"""Running a campaign, or resuming one."""

import logging
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd

from opjoule.bench.instruments import open_instruments
from opjoule.bench.meters.base import Meter
from opjoule.bench.reservation import reserved
from opjoule.bench.rigs import with_own_parts
from opjoule.bench.settings import RigSettings, Validity
from opjoule.bench.targets.base import Target
from opjoule.campaign.conditions import Condition, calibration_conditions, frozen_conditions
from opjoule.campaign.plan import (
    campaign_among,
    campaign_at,
    in_its_place,
    neighbours,
    plan_campaign,
)
from opjoule.campaign.run import RESUME, Run
from opjoule.campaign.sitting import Sitting, choose, to_extend
from opjoule.campaign.trial import Bench
from opjoule.common.errors import OpjouleError
from opjoule.records.campaign import (
    MANIFEST,
    Campaign,
    Manifest,
    open_campaign,
    row_name,
    some,
)
from opjoule.records.freeze import Freeze
from opjoule.records.identity import differences
from opjoule.records.lock import writing_campaign
from opjoule.records.register import Register, write_manifest
from opjoule.records.tables import COLUMNS

logger = logging.getLogger(__name__)

_WHOLE = Sitting()
_NOTES = ("boundary", "supply", "cooling", "attached")


def measure_freeze(
    freeze: Freeze,
    rig: RigSettings,
    campaigns: Path,
    seed: int,
    *,
    in_place: bool = False,
    sitting: Sitting = _WHOLE,
    meter: Meter | None = None,
    target: Target | None = None,
) -> Path:
    """Measure a freeze by its own validity thresholds. `measure_conditions` tells the rest."""
    return measure_conditions(
        frozen_conditions(freeze, rig.precisions),
        rig,
        frozen_rules(freeze),
        campaigns,
        seed,
        in_place=in_place,
        freeze=freeze,
        sitting=sitting,
        meter=meter,
        target=target,
    )


def frozen_rules(freeze: Freeze) -> Validity:
    return Validity.parse(freeze.manifest.validity, "the freeze's validity thresholds")


def measure_conditions(
    conditions: Sequence[Condition],
    rig: RigSettings,
    rules: Validity,
    campaigns: Path,
    seed: int,
    *,
    in_place: bool = False,
    freeze: Freeze | None = None,
    sitting: Sitting = _WHOLE,
    meter: Meter | None = None,
    target: Target | None = None,
) -> Path:
    """Finish the campaign under `campaigns` that has the same plan, or a new one, and return it.

    With `in_place`, `campaigns` is the campaign's own folder. A top-up with nothing to measure
    returns the latest earlier campaign. A `meter` or `target` takes the place of the rig's own,
    and stays the caller's to close.
    """
    rig = with_own_parts(rig, meter=meter, target=target)
    with (
        reserved(rig, campaigns),
        tempfile.TemporaryDirectory(prefix="opjoule-") as scratch,
        open_instruments(rig, seed, meter, target) as instruments,
    ):
        if rig.calibration:
            conditions = [*conditions, *calibration_conditions(Path(scratch), rig.precisions, seed)]
        if not conditions:
            raise OpjouleError(f"Rig {rig.name} has nothing to measure. Check `precisions`.")
        own = to_extend(sitting, rig.name, instruments.identity(rig))
        pairs = freeze.manifest.pairs if freeze else []
        chosen, extends, bridge = choose(conditions, sitting, own, pairs, rig.repetitions)
        if not chosen:
            logger.info("Rig %s lacks nothing: earlier campaigns hold all these trials.", rig.name)
            return extends[-1].folder
        if extends:
            folders = some([str(each.folder) for each in extends])
            logger.info("This campaign adds to %s. Analyse them together.", folders)
        if bridge:
            logger.info("Measuring %s again, to show drift between the sittings.", some(bridge))
        elif sitting.top_up and sitting.earlier and not extends:
            logger.info(
                "No earlier campaign has these files on this same rig, so all are measured."
            )
        bench = Bench(rig, rules, instruments)
        plan = plan_campaign(bench, chosen, freeze, seed).model_copy(
            update={
                "order_seed": sitting.order_seed,
                "git_commit": sitting.git_commit,
                "partial": len(chosen) < len(conditions),
                "extends": [each.id for each in extends],
                "bridge": bridge,
            }
        )
        earlier = campaign_at(campaigns, plan) if in_place else campaign_among(campaigns, plan)
        if earlier:
            chosen = _in_first_families(chosen, earlier)
        if earlier and _complete(earlier):
            return earlier.folder
        folder = earlier.folder if earlier else campaigns if in_place else campaigns / plan.id
        if earlier:
            _say_new_notes(earlier.manifest, plan)
        else:
            others = [*neighbours(campaigns, in_place=in_place), *sitting.earlier]
            plan = in_its_place(plan, others, sitting)
        _check_ready(bench, chosen)
        with instruments.board.tuned():
            try:
                with writing_campaign(folder):
                    _measure(bench, chosen, folder, plan, resuming=earlier is not None)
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


def _in_first_families(conditions: Sequence[Condition], campaign: Campaign) -> list[Condition]:
    """Like a note, `--family` restarts nothing, and one campaign gives a model one family."""
    first = {}
    with suppress(OpjouleError):  # a damaged table is written anew
        first = {row_name(row): row for row in campaign.models.to_dict("records")}
    kept = [
        replace(each, family=row["family"], architecture=row["architecture"])
        if (row := first.get(each.name))
        else each
        for each in conditions
    ]
    if changes := differences(*({c.name: c.family for c in each} for each in (kept, conditions))):
        logger.warning("the campaign keeps its first families (%s).", some(changes))
    return kept


def _check_ready(bench: Bench, conditions: Sequence[Condition]) -> None:
    rig, instruments = bench.rig, bench.instruments
    instruments.check_ready(rig)
    unchecked = [each.name for each in conditions if "tflm" not in each.references]
    if unchecked and rig.target_settings.needs_oracle and not instruments.oracle:
        logger.warning(
            "tflite-micro is not installed, so nothing checks the board's outputs for %s. It comes "
            "with opjoule[study], on x86-64 Linux.",
            some(unchecked),
        )


def _measure(
    bench: Bench, conditions: Sequence[Condition], folder: Path, plan: Manifest, *, resuming: bool
) -> None:
    """Under the folder's lock. Another command may have written there since the plan was made."""
    if not (folder / MANIFEST).exists():
        write_manifest(folder, plan)
    elif not resuming:
        raise OpjouleError(f"Another command has just measured into {folder}. Name a new folder.")
    elif _complete(open_campaign(folder)):
        return
    register = Register(folder, *_static_tables(conditions))
    if plant := bench.instruments.plant:
        plant(conditions, folder / "truth.csv")
    Run(bench, register, folder, {each.name: each for each in conditions}).finish()


def _static_tables(conditions: Sequence[Condition]) -> tuple[pd.DataFrame, pd.DataFrame]:
    models = [
        {column: getattr(each, column) for column in COLUMNS["models"]} | each.profile.predictors()
        for each in conditions
    ]
    operators = [
        {"model": each.model, "precision": each.precision} | row
        for each in conditions
        for row in each.profile.operator_rows()
    ]
    counts = dict.fromkeys(("layer_step", "layer_inputs"), "Int64")
    return pd.DataFrame(models).astype(counts), pd.DataFrame(operators)
