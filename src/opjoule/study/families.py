"""The models that one entry of `families` in params.yaml stands for."""

import ast
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from opjoule.common.errors import OpjouleError
from opjoule.models.settings import TRAINED_SUFFIXES, FamilySettings, plain_word
from opjoule.records.freeze import Precision
from opjoule.study.layout import Study


@dataclass(frozen=True)
class Pretrained:
    """A model that was trained elsewhere: one .keras file, or a .tflite file for each precision."""

    family: str
    name: str
    task: str
    files: tuple[Path, ...]
    replicate_of: None = None


def family_source(study: Study, name: str, family: FamilySettings) -> str:
    try:
        source = _path(study, name, family).read_text("utf-8-sig")
        ast.parse(source)
    except (SyntaxError, ValueError, IsADirectoryError) as error:
        line = f" (line {error.lineno}: {error.msg})" if isinstance(error, SyntaxError) else ""
        raise OpjouleError(
            f"{_naming(name, family)}, which is not Python in UTF-8{line}. Correct it. For a "
            "trained .keras or .tflite file, or a folder of them, give no widths or parameters."
        ) from error
    return source


def pretrained_models(study: Study, name: str, family: FamilySettings) -> list[Pretrained]:
    """A lone file takes the family's name. In a folder, NAME.fp32 and NAME.int8 are one model."""
    path = _path(study, name, family)
    models = defaultdict(list)
    for file in sorted(path.glob("[!.]*")) if path.is_dir() else [path]:
        if file.suffix.lower() in TRAINED_SUFFIXES:
            labelled = Path(file.stem).suffix[1:].lower() in get_args(Precision)
            stem = Path(file.stem).stem if labelled else file.stem
            models[f"{name}_{plain_word(stem)}" if path.is_dir() else name].append(file)
    if not models:
        raise OpjouleError(
            f"{_naming(name, family)}, which is no .keras or .tflite file and no folder of them. "
            "Convert the model (docs/convert.md), or give a Python file with its `widths`."
        )
    for model, files in models.items():
        if files[1:] and any(file.suffix.lower() == ".keras" for file in files):
            raise OpjouleError(
                f"{files[0].name} and {files[1].name} in {family.file} would both be the model "
                f"{model}. Rename one, or take it out."
            )
    return [Pretrained(name, model, family.task, tuple(files)) for model, files in models.items()]


def replicate_name(model: str, seed: int) -> str:
    return f"{model}_seed{seed}"


def model_names(study: Study, name: str, family: FamilySettings) -> list[str]:
    """This also finds what is wrong with the family's file."""
    if family.pretrained:
        return [model.name for model in pretrained_models(study, name, family)]
    family_source(study, name, family)
    built = [model for model, _ in family.designs(name)]
    return built + [replicate_name(m, seed) for m in built for seed in family.replicate_seeds]


def _path(study: Study, name: str, family: FamilySettings) -> Path:
    if not (path := study.root / family.file).exists():
        raise OpjouleError(
            f"{_naming(name, family)}, which does not exist. Give its path from the study's folder."
        )
    return path


def _naming(name: str, family: FamilySettings) -> str:
    return f"families.{name}.file in params.yaml names {family.file}"
