"""`measure`, and the two checks of a rig that come before it, inside a study or outside."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

from opjoule.analysis.measured import Measured, is_complete, measured_models
from opjoule.api.inputs import AnyModel, each_model, model_file
from opjoule.bench.faults import Finding
from opjoule.bench.instruments import reserved
from opjoule.bench.interfaces import Meter, Target
from opjoule.bench.presets import read_rigs
from opjoule.bench.rigs import merge
from opjoule.bench.settings import RigSettings
from opjoule.bench.thresholds import Validity
from opjoule.bench.zero import Reading, read_steady_current
from opjoule.campaign.doctor import examine
from opjoule.campaign.measure import open_rig, run_campaign
from opjoule.campaign.own_files import own_workloads
from opjoule.campaign.plan import Request, neighbours
from opjoule.campaign.workloads import Workload
from opjoule.common.errors import OpjouleError
from opjoule.common.files import write_bytes
from opjoule.graph.file import ModelFile
from opjoule.records.campaign import Campaign
from opjoule.records.freeze import Freeze, open_freeze
from opjoule.study.campaigns import git_commit, local_folder
from opjoule.study.layout import Study
from opjoule.study.params import read_params, study_rig, study_seed

AnyPath = str | os.PathLike[str]
_RIG_FILE = Path("rigs.yaml")


@dataclass(frozen=True)
class Measurement:
    campaign: Campaign  # its folder, manifest and tables
    results: list[Measured]  # what --json prints, in the order of the models that could be read
    unread: int  # files that were named and could not enter the campaign

    @property
    def complete(self) -> bool:
        """Whether every model that should have a valid trial has one."""
        return is_complete(self.results) and not self.unread


def measure(
    models: AnyModel | Sequence[AnyModel] = (),
    *,
    rig: str = "host",
    rigs: AnyPath | None = None,
    out: AnyPath | None = None,
    inputs: AnyPath | Sequence[AnyPath] = (),
    shapes: Sequence[Sequence[int]] = (),
    families: str | Sequence[str] = (),
    freeze: AnyPath | None = None,
    only: str | Sequence[str] = (),
    top_up: bool = False,
    bridge: int = Request.bridge,
    per_op: bool = False,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    meter: Meter | None = None,
    target: Target | None = None,
) -> Measurement:
    """Run or resume a campaign on the models, or with none on a freeze, and return its results.

    The arguments are the flags of `opjoule measure`, and `settings` those of its `--set`. Like
    the command, it reads the file `rigs`, or else this folder's rigs.yaml. A `meter` or `target` of
    your own takes the place of the rig's.
    """
    _require_kinds(
        only=only, families=families, bridge=bridge, seed=seed, meter=meter, target=target
    )
    with _plain_errors(), tempfile.TemporaryDirectory(prefix="opjoule-") as scratch:
        study, files = Study.find(), [model_file(each, None, shapes) for each in each_model(models)]
        changes, thresholds = _rig_changes(rig, rigs, settings)
        passed = {"meter": meter, "target": target}
        changes |= {role: "own" for role, part in passed.items() if part is not None}
        # From --set it arrives as text, which the rig's settings read.
        calibration = "calibration" in changes and study_rig(study, rig, changes).calibration
        frozen = _freeze(study, freeze, files, calibration=calibration)
        if frozen and (_listed(inputs) or len(shapes) or _listed(families) or thresholds):
            raise OpjouleError(
                "A freeze fixes its own inputs, families and validity thresholds. Name the .tflite "
                "files that you mean, or change params.yaml and freeze again."
            )
        if per_op and top_up:
            raise OpjouleError(
                "Layers are compared with their whole model. Use --only, not --top-up."
            )
        chosen = study_rig(study, rig, changes if frozen else {"calibration": False} | changes)
        resizable = chosen.target.kind not in ("tflm", "serial")
        if len(shapes) and not resizable:
            raise OpjouleError(
                f"{rig} runs TFLite Micro, which cannot resize a model. Leave out --shape, or "
                "convert the model again at that shape."
            )
        workloads: list[Workload] = []
        unread = 0
        if files:
            paths = [_on_disk(file, Path(scratch), number) for number, file in enumerate(files, 1)]
            examples = [_path("inputs", each) for each in _listed(inputs)]
            workloads, unread = own_workloads(
                paths, examples, study_seed(study), files[0].shapes, _listed(families), resizable
            )
        folder = _path("out", out) if out else local_folder(study or Study(Path()))
        names = _listed(only)
        request = Request(
            rig=chosen,
            folder=folder,
            seed=study_seed(study),
            in_place=bool(out),
            freeze=frozen,
            workloads=workloads,
            rules=_rules(study, thresholds),
            only=[*names, "calibration"] if names and calibration else names,
            per_op=per_op,
            top_up=top_up,
            earlier=_earlier(study, folder, in_place=bool(out)),
            bridge=bridge,
            order_seed=None if seed is None else int(seed),
            random_order=not chosen.simulated,  # so that a rehearsal can be repeated
            git_commit=git_commit(study) if study else None,
            meter=meter,
            target=target,
        )
        campaign = run_campaign(request)
    return Measurement(campaign, measured_models(campaign), unread)


def doctor(
    rig: str, rigs: AnyPath | None = None, settings: Mapping[str, Any] | None = None
) -> tuple[RigSettings, list[Finding]]:
    """Check a rig's parts, and leave its board's settings as they are."""
    study, (changes, thresholds) = Study.find(), _rig_changes(rig, rigs, settings)
    chosen, rules = study_rig(study, rig, changes), _rules(study, thresholds)
    with reserved(chosen, None), open_rig(chosen, study_seed(study)) as instruments:
        return chosen, list(examine(instruments, rules))


def zero(
    rig: str,
    rigs: AnyPath | None = None,
    settings: Mapping[str, Any] | None = None,
    *,
    repeats: int = 4,
    samples: int = 4000,
    load_ohm: float | None = None,
    tolerance: float = 0.02,
) -> tuple[RigSettings, Reading]:
    """Read a meter with nothing on its shunt, or with a resistor of `load_ohm`."""
    for flag, value, lowest, highest in [
        ("--repeats", repeats, 1, 1000),
        ("--samples", samples, 1, 100_000),
        ("--load-ohm", load_ohm, 0.01, 1e6),
        ("--tolerance", tolerance, 0, 1),
    ]:
        if value is not None and not lowest <= value <= highest:
            raise OpjouleError(f"{flag} must be from {lowest} to {highest:,.0f}.")
    study, (changes, _) = Study.find(), _rig_changes(rig, rigs, settings)
    if (chosen := study_rig(study, rig, changes)).simulated:
        load = {"sim": {"test_load_siemens": 1 / load_ohm if load_ohm else 0.0}}
        chosen = study_rig(study, rig, merge(changes, load))
    with reserved(chosen, None), open_rig(chosen, study_seed(study)) as instruments:
        return chosen, read_steady_current(instruments, repeats, samples, load_ohm, tolerance)


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        place = f": {error.filename}" if error.filename else ""
        raise OpjouleError(f"{error.strerror or error}{place}") from error


def _rig_changes(
    rig: str, rigs: AnyPath | None, settings: Mapping[str, Any] | None
) -> tuple[dict[str, Any], Any]:
    """The rig's entry in a file of rigs, changed by `settings`, and apart its `validity`."""
    if not isinstance(rig, str) or not isinstance(settings, Mapping | None):
        raise OpjouleError("Give `rig` as a name, and `settings` as a dict of the rig's keys.")
    path = _path("rigs", rigs) if rigs else _RIG_FILE
    filed = read_rigs(path) if rigs or path.is_file() else {}
    if rigs and rig not in filed:
        raise OpjouleError(f"{path} has no rig named {rig}. It has {', '.join(filed) or 'none'}.")
    changes = merge(filed.get(rig, {}), settings or {})
    return changes, changes.pop("validity", {})


def _rules(study: Study | None, changes: Any) -> Validity:
    """The study's validity thresholds, or the defaults, with the changes under `validity`."""
    if study and isinstance(changes, dict):
        changes = read_params(study).validity.model_dump() | changes
    return Validity.parse(changes, "--set validity.KEY=VALUE")


def _require_kinds(
    *, only: Any, families: Any, bridge: Any, seed: Any, meter: Any, target: Any
) -> None:
    """What argparse makes sure of for the command."""
    if not all(isinstance(name, str) for name in _listed(only) + _listed(families)):
        raise OpjouleError("`only` and `families` each take a name or a list of names.")
    if not (isinstance(bridge, Integral) and isinstance(seed, Integral | None)):
        raise OpjouleError("`bridge` and `seed` each take a whole number.")
    for role, part, needed in ("meter", meter, "period_s"), ("target", target, "infer"):
        if part is not None and not hasattr(part, needed):
            raise OpjouleError(
                f"`{role}` takes an opjoule.parts.{role.title()}. To choose one by its name, use "
                f"settings={{'{role}': NAME}}."
            )


def _path(argument: str, value: object) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise OpjouleError(f"`{argument}` takes a file's path, not {type(value).__name__}.")
    return Path(value)


def _listed(value: Any) -> list[Any]:
    single = isinstance(value, str | os.PathLike) or not isinstance(value, Iterable)
    return [value] if single else list(value)


def _on_disk(file: ModelFile, folder: Path, number: int) -> Path:
    """A runtime's worker takes a path, so a model that came as anything else gets a file."""
    if isinstance(file.source, Path):
        return file.source
    name = f"model_{number}" if file.label == ModelFile(b"").label else file.path.stem
    write_bytes(path := folder / str(number) / f"{name}.tflite", file.source)
    return path


def _freeze(
    study: Study | None, given: AnyPath | None, files: Sequence[ModelFile], *, calibration: bool
) -> Freeze | None:
    if files and given:
        raise OpjouleError("Name either .tflite files or a freeze, not both.")
    if given:
        return open_freeze(_path("freeze", given))
    if files or (calibration and not (study and study.freeze.exists())):
        return None
    if not study:
        raise OpjouleError(
            "There is nothing to measure here. Name .tflite files, name a freeze with "
            "--freeze DIR, add --calibration for opjoule's own graphs, or go into a study."
        )
    return open_freeze(study.freeze)


def _earlier(study: Study | None, folder: Path, *, in_place: bool) -> list[Campaign]:
    """The campaigns beside the new one, and all of the study's."""
    found = neighbours(folder, in_place=in_place)
    if study:
        for place in (study.local_campaigns, study.stage_campaigns, study.shared_campaigns):
            found += neighbours(place, in_place=False)
    own = {each.id for each in found if each.folder.resolve() == folder.resolve()}
    return list({each.id: each for each in found if each.id not in own}.values())
