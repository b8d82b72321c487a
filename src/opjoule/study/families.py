"""One entry of `families` in params.yaml: its settings, its files, and the models' names."""

import ast
import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path, PurePath
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, JsonValue, StringConstraints, model_validator

from opjoule.common.errors import OpjouleError
from opjoule.common.manual import page
from opjoule.common.settings import Settings
from opjoule.models.training.recipe import Count
from opjoule.records.freeze import Precision, Role
from opjoule.study.layout import Study

TRAINED_SUFFIXES = (".keras", ".tflite")
MAX_MODELS = 1000  # of one family; a grid passes that long before it could be trained
_BUILDING_KEYS = ("widths", "parameters", "variants", "replicate_seeds")

Seed = Annotated[int, Field(ge=0, lt=2**32, strict=True)]
Arguments = dict[Annotated[str, StringConstraints(pattern=r"^[A-Za-z_]\w*$")], JsonValue]


def plain_word(value: object) -> str:
    """A part of a model's name, which becomes a file's name and a key in DVC and MLflow."""
    text = unicodedata.normalize("NFC", str(value))  # macOS stores an accent apart from its letter
    return re.sub(r"[^\w-]+", "_", re.sub(r"(?<=\d)\.(?=\d)", "p", text)).strip("_")


class FamilySettings(Settings):
    task: str
    file: str  # Python with a `build` function; or a trained model, or a folder of them
    widths: list[Count] = Field(default=[])
    parameters: Arguments = Field(default={})  # for `build`; a list gives a model for each value
    variants: dict[str | int, Arguments] = Field(default={})  # the same, one named model at a time
    replicate_seeds: list[Seed] = Field(default=[])  # each trains every model once more
    role: Role = "replicated"
    inputs: Literal["standardised", "raw", "unit", "signed"] = "standardised"

    @model_validator(mode="before")
    @classmethod
    def _a_lone_trained_model_is_an_anchor(cls, values: Any) -> Any:
        if isinstance(values, dict) and str(values.get("file")).lower().endswith(TRAINED_SUFFIXES):
            return {"role": "anchor"} | values
        return values

    @model_validator(mode="after")
    def _keys_suit_the_file(self) -> Self:
        for key, values in (("widths", self.widths), ("replicate_seeds", self.replicate_seeds)):
            if len(set(values)) < len(values):
                raise ValueError(f"{key} {values} hold one {key[:-1].split('_')[-1]} twice")
        building = [key for key in _BUILDING_KEYS if getattr(self, key)]
        if building and (self.pretrained or self.file.lower().endswith(TRAINED_SUFFIXES)):
            raise ValueError(
                f"{self.file} is taken as trained already, so take out `{building[0]}`"
            )
        if self.pretrained and self.file.endswith(".py"):
            raise ValueError(f"give the `widths`, `parameters` or `variants` for {self.file}")
        if not self.pretrained and self.inputs != "standardised":
            raise ValueError("`inputs` is for trained files; a built model takes standardised ones")
        for arguments in (self.parameters, *self.variants.values()):
            if taken := arguments.keys() & {"inputs", "classes", *["width"] * bool(self.widths)}:
                raise ValueError(f"`build` is given {min(taken)} already; rename that parameter")
        count = prod(map(len, self._axes().values()))
        if not 0 < count <= MAX_MODELS:
            raise ValueError(
                f"its lists give {count:,} models, and a family has 1 to {MAX_MODELS:,}"
            )
        return self

    @property
    def pretrained(self) -> bool:
        return not (self.widths or self.parameters or self.variants)

    @property
    def architecture(self) -> str:
        """Families that share a file build one architecture for different tasks."""
        return PurePath(self.file).stem

    def designs(self, family: str) -> list[tuple[str, dict[str, Any]]]:
        """Each built model's name and arguments. A lone anchor or control has the family's name."""
        designs = []
        for choices in product(*self._axes().values()):
            name = "_".join([family, *(word for word, _ in choices)])
            varied = {key: value for _, given in choices for key, value in given.items()}
            designs.append((name, self.parameters | varied))
        if self.role != "replicated" and len(designs) == 1:
            return [(family, designs[0][1])]
        return designs

    def _axes(self) -> dict[str, list[tuple[str, dict[str, Any]]]]:
        """What varies. Each choice has its word in a model's name, and its arguments."""
        axes: dict[str, list[tuple[str, dict[str, Any]]]] = {}
        if self.widths:
            axes["width"] = [(str(width), {"width": width}) for width in self.widths]
        for key, values in self.parameters.items():
            if isinstance(values, list):
                axes[key] = [(f"{key}{plain_word(value)}", {key: value}) for value in values]
        if self.variants:
            axes[""] = [(plain_word(name), given) for name, given in self.variants.items()]
        return axes


@dataclass(frozen=True)
class Pretrained:
    """A model that was trained elsewhere: one .keras file, or a .tflite file for each precision."""

    family: str
    name: str
    task: str
    files: tuple[Path, ...]
    replicate_of: None = None


def _require_python(study: Study, name: str, family: FamilySettings) -> None:
    try:
        ast.parse(_path(study, name, family).read_text("utf-8-sig"))
    except (SyntaxError, ValueError, IsADirectoryError) as error:
        line = f" (line {error.lineno}: {error.msg})" if isinstance(error, SyntaxError) else ""
        raise OpjouleError(
            f"{_naming(name, family)}, which is not Python in UTF-8{line}. Correct it. For a "
            "trained .keras or .tflite file, or a folder of them, give no widths or parameters."
        ) from error


def pretrained_models(study: Study, name: str, family: FamilySettings) -> list[Pretrained]:
    """A lone file takes the family's name. In a folder, NAME.fp32 and NAME.int8 are one model."""
    path = _path(study, name, family)
    models = defaultdict(list)
    for file in sorted(path.glob("[!.]*")) if path.is_dir() else [path]:
        if file.suffix.lower() in TRAINED_SUFFIXES:
            models[f"{name}_{plain_word(_stem(file))}" if path.is_dir() else name].append(file)
    if not models:
        raise OpjouleError(
            f"{_naming(name, family)}, which is no .keras or .tflite file and no folder of them. "
            f"Convert the model ({page('convert')}), or give a Python file with its `widths`."
        )
    for model, files in models.items():
        keras = any(file.suffix.lower() == ".keras" for file in files)
        if files[1:] and (keras or len({*map(_stem, files)}) > 1):
            raise OpjouleError(
                f"{files[0].name} and {files[-1].name} in {family.file} would both be the model "
                f"{model}. Rename one, or take it out."
            )
    return [Pretrained(name, model, family.task, tuple(files)) for model, files in models.items()]


def _stem(file: Path) -> str:
    """A trained file's name, less its ending and any precision before that."""
    labelled = Path(file.stem).suffix[1:].lower() in get_args(Precision)
    return Path(file.stem).stem if labelled else file.stem


def replicate_name(model: str, seed: int) -> str:
    return f"{model}_seed{seed}"


def model_names(study: Study, name: str, family: FamilySettings) -> list[str]:
    """This also finds what is wrong with the family's file."""
    if family.pretrained:
        return [model.name for model in pretrained_models(study, name, family)]
    _require_python(study, name, family)
    built = [model for model, _ in family.designs(name)]
    return built + [replicate_name(m, seed) for m in built for seed in family.replicate_seeds]


def _path(study: Study, name: str, family: FamilySettings) -> Path:
    if not (path := study.family_file(family.file)).exists():
        raise OpjouleError(
            f"{_naming(name, family)}, which does not exist. Give its path from the study's folder."
        )
    return path


def _naming(name: str, family: FamilySettings) -> str:
    return f"families.{name}.file in params.yaml names {family.file}"
