"""params.yaml: composing every layer's settings, and checking the keys that refer to others."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Self

from pydantic import Field, StringConstraints, field_validator, model_validator
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from opjoule.analysis.settings import AnalysisSettings
from opjoule.bench.rigs import resolve_rig
from opjoule.bench.settings import RigSettings, Validity
from opjoule.common.errors import OpjouleError
from opjoule.common.settings import Settings, Share
from opjoule.datasets.settings import DataSettings
from opjoule.models.settings import ConvertSettings, Count, FamilySettings, Seed, TrainSettings
from opjoule.study.families import model_names
from opjoule.study.layout import Study

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
DEFAULT_SEED = 2026

# Names become parts of paths, commands and DVC's dotted keys.
Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_-]*$")]


class QualityCriteria(Settings):
    floors: dict[str, Share]  # by task; the checkpoint and both artifacts must beat it
    max_int8_loss: Share  # from the FP32 artifact's score


class Scale(Settings):
    data: DataSettings
    train: dict[str, TrainSettings]
    quality: QualityCriteria
    rigs: dict[Name, dict[str, Any] | None]


class Params(Settings):
    format_version: int = Field(FORMAT_VERSION, ge=1, le=FORMAT_VERSION)
    scale: str
    seed: Seed
    workers: Count
    threads: Count
    tasks: list[Name]
    families: dict[Name, FamilySettings] = Field(min_length=1)
    convert: ConvertSettings
    waivers: dict[str, Annotated[str, StringConstraints(min_length=1)]]
    measure: list[str] = Field(min_length=1)
    validity: Validity
    analysis: AnalysisSettings
    scales: dict[Name, Scale]

    @property
    def current(self) -> Scale:
        return self.scales[self.scale]

    def architecture(self, family: str) -> str:
        """Trained files share none, whatever they are called."""
        return family if self.families[family].pretrained else self.families[family].architecture

    @field_validator("convert", "waivers", "validity", "analysis", mode="before")
    @classmethod
    def _bare_key_is_empty(cls, section: Any) -> Any:
        return {} if section is None else section

    @model_validator(mode="after")
    def _keys_refer_to_something(self) -> Self:
        _require("scale", [self.scale], self.scales)
        here = f"scales.{self.scale}"
        _require(
            f"tasks (one of your own needs an entry in {here}.data)",
            self.tasks,
            self.current.data.tasks,
        )
        for name, family in self.families.items():
            _require(f"families.{name}.task", [family.task], self.tasks)
        for name, scale in self.scales.items():
            _require(f"scales.{name}.train", scale.train, scale.data.tasks)
            _require(f"scales.{name}.quality.floors", scale.quality.floors, scale.data.tasks)
        trained = [family.task for family in self.families.values() if not family.pretrained]
        _require(f"{here}.train needs each task that is trained", trained, self.current.train)
        _require(f"{here}.quality.floors needs each task", self.tasks, self.current.quality.floors)
        _require(f"{here}.rigs needs each rig of measure", self.measure, self.current.rigs)
        architectures = {self.architecture(family) for family in self.families}
        for key in ("standard_architecture", "depthwise_architecture"):
            # The usual ones may be absent: a corpus need not have pairs.
            if (chosen := getattr(self.analysis, key)) != getattr(AnalysisSettings(), key):
                _require(f"analysis.{key}", [chosen], architectures)
        return self


def _require(key: str, names: Iterable[str], known: Iterable[str]) -> None:
    for name in names:
        if name not in known:
            raise ValueError(f"{key}: {name!r} is not among {', '.join(sorted(known)) or 'none'}")


def load_params(study: Study) -> Params:
    params = read_params(study)
    _check_models(study, params)
    return params


def read_params(study: Study) -> Params:
    """Without the families' files, which a board that pulled only the freeze may lack."""
    try:
        # YAML 1.2, as DVC reads it: in 1.1, `1e-3` is text and `no` is false.
        values = YAML(typ="safe", pure=True).load(study.params)
    except (YAMLError, ValueError) as error:  # the second from a date that does not exist
        raise OpjouleError(f"Correct the YAML in params.yaml and run again:\n{error}") from error
    if not isinstance(values, dict):
        raise OpjouleError("params.yaml is empty or holds no keys. Restore it from Git.")
    if isinstance(version := values.get("format_version"), int) and version > FORMAT_VERSION:
        raise OpjouleError(
            f"params.yaml has format_version {version}, and this opjoule reads up to "
            f"{FORMAT_VERSION}. Upgrade opjoule to open it."
        )
    params = Params.parse(values, "params.yaml")
    for scale, settings in params.scales.items():
        for name, overrides in settings.rigs.items():
            try:
                resolve_rig(name, overrides or {})
            except OpjouleError as error:
                key = f"scales.{scale}.rigs.{name}"
                raise OpjouleError(f"In params.yaml, under {key}: {error}") from error
    return params


def _check_models(study: Study, params: Params) -> None:
    """These take the families' files, since a folder of trained models gives their names."""
    names = Counter(_model_names(study, params))
    try:
        if twice := [model for model, count in names.items() if count > 1]:
            raise ValueError(f"families: two models would be named {twice[0]}; rename one")
        _require("waivers", params.waivers, {*params.families, *names})
    except ValueError as error:
        raise OpjouleError(f"Correct params.yaml and run again:\n  {error}") from error


def _model_names(study: Study, params: Params) -> list[str]:
    families = params.families.items()
    return [model for name, family in families for model in model_names(study, name, family)]


def study_rig(study: Study | None, name: str, flags: Mapping[str, Any]) -> RigSettings:
    """A rig's preset, changed by the study's params.yaml and then by flags."""
    overrides = read_params(study).current.rigs.get(name) if study else None
    return resolve_rig(name, overrides or {}, flags)


def study_seed(study: Study | None) -> int:
    return read_params(study).seed if study else DEFAULT_SEED


def require_listed(params: Params, kind: str, name: str) -> None:
    listed = {"task": params.tasks, "family": list(params.families), "rig": params.measure}[kind]
    if name not in listed:
        raise OpjouleError(f"params.yaml has no {kind} {name!r}. It has {', '.join(listed)}.")


def check_params(study: Study, params: Params) -> None:
    """A stage of its own, so that a misspelt key is caught even where no other stage reads it."""
    models = len(_model_names(study, params))
    logger.info(f"{study.params.name}: scale {params.scale}, {models} models, seed {params.seed}")
