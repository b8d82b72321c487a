"""One campaign, as `opjoule measure` and `opjoule.measure` run it, inside a study or outside."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opjoule.analysis.measured import Measured, is_complete, measured_models
from opjoule.bench.meters.base import Meter
from opjoule.bench.settings import Validity
from opjoule.bench.targets.base import Target
from opjoule.campaign.campaign import frozen_rules, measure_conditions
from opjoule.campaign.conditions import frozen_conditions
from opjoule.campaign.layers import layer_conditions
from opjoule.campaign.own_files import own_conditions
from opjoule.campaign.plan import neighbours
from opjoule.campaign.sitting import Sitting, named
from opjoule.common.errors import OpjouleError
from opjoule.records.campaign import Campaign, open_campaign
from opjoule.records.freeze import Freeze, open_freeze
from opjoule.study.campaigns import git_commit
from opjoule.study.layout import Study
from opjoule.study.params import read_params, study_rig, study_seed

AnyPath = str | os.PathLike[str]
Model = AnyPath | bytes


@dataclass(frozen=True)
class Measurement:
    campaign: Campaign
    results: list[Measured]  # in the order of the models that could be read
    unread: int  # files that were named and could not enter the campaign

    @property
    def complete(self) -> bool:
        return is_complete(self.results) and not self.unread


def measure(
    models: Model | Sequence[Model] = (),
    *,
    rig: str = "host",
    out: AnyPath | None = None,
    inputs: AnyPath | Sequence[AnyPath] = (),
    shapes: Sequence[Sequence[int]] = (),
    families: str | Sequence[str] = (),
    freeze: AnyPath | None = None,
    only: str | Sequence[str] = (),
    top_up: bool = False,
    bridge: int = Sitting.bridge,
    per_op: bool = False,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    meter: Meter | None = None,
    target: Target | None = None,
) -> Measurement:
    """Run or resume a campaign on the models, or with none on a freeze, and return its results.

    The arguments are the flags of `opjoule measure`, and `settings` those of its `--set`. A
    `meter` or `target` of your own takes the place of the rig's.
    """
    study, flags, files = Study.find(), dict(settings or {}), _listed(models)
    rule_changes = flags.pop("validity", {})
    # From --set it arrives as text, which the rig's settings read.
    calibration = "calibration" in flags and study_rig(study, rig, flags).calibration
    frozen = _freeze(study, freeze, files, calibration=calibration)
    if frozen and (inputs or shapes or families or rule_changes):
        raise OpjouleError(
            "A freeze fixes its own inputs, families and validity thresholds. Name the .tflite "
            "files that you mean, or change params.yaml and freeze again."
        )
    if per_op and top_up:
        raise OpjouleError("Layers are compared with their whole model. Use --only, not --top-up.")
    chosen = study_rig(study, rig, flags if frozen else {"calibration": False} | flags)
    if shapes and chosen.target != "litert" and not target:
        raise OpjouleError(
            f"{rig} runs TFLite Micro, which cannot resize a model. Leave out --shape, or convert "
            "the model again at that shape."
        )
    names = _listed(only)
    if names and calibration:
        names.append("calibration")
    folder = Path(out) if out else (study or Study(Path())).local_campaigns
    sitting = Sitting(
        only=names,
        top_up=top_up,
        earlier=_earlier(study, folder, in_place=bool(out)),
        bridge=bridge,
        order_seed=seed,
        order="next" if chosen.simulated else "random",  # so that a rehearsal can be repeated
        git_commit=git_commit(study) if study else None,
    )
    study_wide, unread = study_seed(study), 0
    with tempfile.TemporaryDirectory(prefix="opjoule-") as scratch:
        if frozen:
            rules, conditions = frozen_rules(frozen), frozen_conditions(frozen, chosen.precisions)
        else:
            rules, conditions = study_rules(study, rule_changes), []
        if files:
            paths = [_on_disk(file, Path(scratch), number) for number, file in enumerate(files, 1)]
            examples = [Path(each) for each in _listed(inputs)]
            conditions, unread = own_conditions(
                paths, examples, study_wide, shapes, _listed(families)
            )
        if per_op:
            pairs = frozen.manifest.pairs if frozen else []
            wanted = named(conditions, _listed(only), pairs) if only else conditions
            conditions += layer_conditions(wanted, Path(scratch, "layers"), study_wide)
        folder = measure_conditions(
            *(conditions, chosen, rules, folder, study_wide),
            in_place=bool(out),
            freeze=frozen,
            sitting=sitting,
            meter=meter,
            target=target,
        )
    campaign = open_campaign(folder)
    return Measurement(campaign, measured_models(campaign), unread)


def _listed(value: Any) -> list[Any]:
    return [value] if isinstance(value, str | bytes | os.PathLike) else list(value)


def _on_disk(model: Model, folder: Path, number: int) -> Path:
    if not isinstance(model, bytes | bytearray | memoryview):
        return Path(model)
    path = folder / f"model_{number}.tflite"
    path.write_bytes(model)
    return path


def _freeze(
    study: Study | None, given: AnyPath | None, files: Sequence[Model], *, calibration: bool
) -> Freeze | None:
    if files and given:
        raise OpjouleError("Name either .tflite files or a freeze, not both.")
    if given:
        return open_freeze(given)
    if files or (calibration and not (study and study.freeze.exists())):
        return None
    if not study:
        raise OpjouleError(
            "There is nothing to measure here. Name .tflite files, name a freeze with "
            "--freeze DIR, add --calibration for opjoule's own graphs, or go into a study."
        )
    return open_freeze(study.freeze)


def study_rules(study: Study | None, changes: Any) -> Validity:
    """The study's validity thresholds, or the defaults, with the changes under `validity`."""
    if study and isinstance(changes, dict):
        changes = read_params(study).validity.model_dump() | changes
    return Validity.parse(changes, "--set validity.KEY=VALUE")


def _earlier(study: Study | None, folder: Path, *, in_place: bool) -> list[Campaign]:
    """The campaigns beside the new one, and all of the study's."""
    found = neighbours(folder, in_place=in_place)
    if study:
        for place in (study.local_campaigns, study.stage_campaigns, study.shared_campaigns):
            found += neighbours(place, in_place=False)
    own = {each.id for each in found if each.folder.resolve() == folder.resolve()}
    return list({each.id: each for each in found if each.id not in own}.values())
