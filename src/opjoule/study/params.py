"""params.yaml: composing every layer's settings, and checking the keys that refer to others."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StringConstraints, field_validator, model_validator
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from opjoule.analysis.settings import PAPERS_PAIRS, AnalysisSettings
from opjoule.bench.rigs import resolve_rig
from opjoule.bench.settings import RigSettings
from opjoule.bench.thresholds import Validity
from opjoule.common.errors import OpjouleError
from opjoule.common.settings import Settings, Share
from opjoule.datasets.settings import DataSettings
from opjoule.models.training.recipe import Count, TrainSettings
from opjoule.records.freeze import PRECISIONS, Precision
from opjoule.study.families import FamilySettings, Seed, model_names
from opjoule.study.layout import Study

FORMAT_VERSION = 1
DEFAULT_SEED = 2026

# Names become parts of paths, commands and DVC's dotted keys.
Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_-]*$")]


class ConvertSettings(Settings):
    calibration_examples: Annotated[Count, Field(le=300)] = 300
    per_channel_dense: bool = True  # older TFLite Micro computes such layers wrongly
    # hybrid is dynamic-range quantisation, and int16 has INT16 activations with INT8 weights.
    extra_precisions: list[Literal["fp16", "hybrid", "int16"]] = Field(default=[])

    @property
    def precisions(self) -> tuple[Precision, ...]:
        return (*PRECISIONS, *sorted(set(self.extra_precisions)))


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
    name: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]+$")] = "opjoule"  # in MLflow
    scale: str
    seed: Seed
    workers: Count
    threads: Count
    tasks: list[Name]
    families: dict[Name, FamilySettings] = Field(min_length=1)
    convert: ConvertSettings
    waivers: dict[str, Annotated[str, StringConstraints(min_length=1)]]
    measure: list[str] = Field(min_length=1)
    calibration_graphs: bool = True
    boards: list[str] = Field(default=["esp32s3", "stm32l4r5-tflm", "pi4"])
    validity: Validity
    analysis: AnalysisSettings
    scales: dict[Name, Scale]

    @property
    def current(self) -> Scale:
        return self.scales[self.scale]

    def rig_settings(self, rig: str) -> dict[str, Any]:
        """The changes to a rig's preset. Its own `calibration` wins over `calibration_graphs`."""
        shared = {} if self.calibration_graphs else {"calibration": False}
        return shared | (self.current.rigs.get(rig) or {})

    def architecture(self, family: str) -> str:
        """Trained files share none, whatever they are called."""
        return family if self.families[family].pretrained else self.families[family].architecture

    @field_validator("convert", "waivers", "validity", "analysis", mode="before")
    @classmethod
    def _bare_key_is_empty(cls, section: Any) -> Any:
        return {} if section is None else section

    @field_validator("boards", mode="before")
    @classmethod
    def _one_board_or_none_is_a_list(cls, boards: Any) -> Any:
        return [boards] if isinstance(boards, str) else boards or []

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
    study.check_release()
    return parse_params(study)


def parse_params(study: Study) -> Params:
    """The same, for a study of any release."""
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
    named = {"name": release.name} if (release := study.release) else {}
    params = Params.parse(named | values, "params.yaml")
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
    families = params.families.items()
    names = Counter(model for name, each in families for model in model_names(study, name, each))
    try:
        if twice := [model for model, count in names.items() if count > 1]:
            raise ValueError(f"families: two models would be named {twice[0]}; rename one")
        _require("waivers", params.waivers, {*params.families, *names})
        if params.analysis.pairs != PAPERS_PAIRS:  # the default, which a study need not have
            known = {*params.families, *names, *map(params.architecture, params.families)}
            _require("analysis.pairs", chain(*params.analysis.pairs), known)
    except ValueError as error:
        raise OpjouleError(f"Correct params.yaml and run again:\n  {error}") from error


def study_rig(study: Study | None, name: str, flags: Mapping[str, Any]) -> RigSettings:
    """A rig's preset, changed by the study's params.yaml and then by flags."""
    return resolve_rig(name, read_params(study).rig_settings(name) if study else {}, flags)


def study_seed(study: Study | None) -> int:
    return read_params(study).seed if study else DEFAULT_SEED
