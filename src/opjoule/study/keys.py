"""The hashes that name finished work in .work/, so that no stage picks up a stale result.

training    settings, data, the family's code, models/training/, TensorFlow and Keras
conversion  the trained file, the family's code, calibration inputs, models/conversion.py, the same
scoring     the test split, the code that scores, and LiteRT

Scoring has a key of its own so that a new score never changes bytes that boards have measured.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict
from functools import cache
from pathlib import Path

import numpy as np

from opjoule.common.errors import OpjouleError
from opjoule.common.files import sha256_file, sha256_json
from opjoule.datasets.banks import calibration_inputs
from opjoule.datasets.splits import load_split
from opjoule.models.training.recipe import Recipe
from opjoule.study.syntax import program_imports, versions

TRAINING_SPLITS = ("fit", "validation")
_SAMPLED_ROWS = 8


@cache
def training_code() -> str:
    return _model_code("models/training")


def training_key(recipe: Recipe, data: str) -> str:
    """`data` is the task's `training_data`."""
    settings = [recipe.name, recipe.task, recipe.seed, recipe.threads, recipe.train.model_dump()]
    return _named(recipe.name, settings, _design(recipe), data, training_code())


def training_data(splits: Path) -> str:
    """What training sees of a task. The first inputs stand for the code that normalises them."""
    hashes: list[object] = []
    for name in TRAINING_SPLITS:
        split = load_split(splits, name)
        labels = split.example_of_row if split.labels is None else split.labels
        hashes += [sha256_file(splits / name / "values.npy"), split.definition.classes]
        hashes += [_array(np.int64(labels)), _array(split.inputs(slice(_SAMPLED_ROWS)))]
    return sha256_json([hashes, sha256_file(splits / "normalisation.json")])


def calibration_data(splits: Path, scaling: str, seed: int, count: int) -> str:
    return _array(calibration_inputs(load_split(splits, "fit", scaling), seed, count))


def conversion_key(
    name: str, files: Sequence[Path], recipe: Recipe | None, calibration: str, settings: object
) -> str:
    made_from = [[*map(sha256_file, files)], recipe and _design(recipe), calibration, settings]
    return _named(name, made_from, _conversion_code())


def scoring_key(splits: Path, scaling: str) -> str:
    files = [splits / "normalisation.json", *sorted((splits / "test").iterdir())]
    data = [*map(sha256_file, files), asdict(load_split(splits, "test").definition), scaling]
    code = program_imports("models/export.py").digest
    return sha256_json([data, code, versions(["ai-edge-litert"])])[:16]


@cache
def _conversion_code() -> str:
    return _model_code("models/conversion.py")


def _model_code(start: str) -> str:
    """Other packages only read and write files for it, or give it data, which are hashed."""
    if len(libraries := versions(["tensorflow", "keras"])) < 2:
        raise OpjouleError(
            "This needs TensorFlow and Keras, which come with opjoule[study]. In a clone of "
            'opjoule, run `make install` or `pip install ".[study]"`.'
        )
    return sha256_json([program_imports(start, within="models").digest, libraries])


def _design(recipe: Recipe) -> object:
    return [recipe.code.digest, recipe.width, recipe.parameters]


def _array(values: np.ndarray | np.generic) -> str:
    return sha256_json([values.shape, hashlib.sha256(values.tobytes()).hexdigest()])


def _named(name: str, *parts: object) -> str:
    return f"{name}-{sha256_json(parts)[:16]}"
