"""Keeping finished work through an upgrade, which changes the keys that name it.

Call `valid_work` while the study holds its old source, and `carry_over` once it holds the new.
"""

from dataclasses import dataclass
from pathlib import Path

from opjoule.common.files import sha256_file, sha256_json
from opjoule.models.checkpoint import Training
from opjoule.study.convert import adopt_artifacts, result_folders
from opjoule.study.corpus import Member, members
from opjoule.study.fingerprints import data_fingerprint, library_versions
from opjoule.study.layout import Study
from opjoule.study.params import Params
from opjoule.study.train import (
    TRAINING_SPLITS,
    adopt_checkpoint,
    find_trainings,
    finished_weights,
)

# Version 0.1.0 hashed the bytes of these modules.
_FIRST_TRAINING_CODE = """datasets/splits datasets/tasks models/adam models/blocks models/checkpoint
    models/network models/settings models/training"""
_FIRST_CONVERSION_CODE = """bench/inputs datasets/banks datasets/quality datasets/splits
    models/blocks models/conversion models/network pipeline/export"""


@dataclass(frozen=True)
class Keys:
    """The names under which the study's old source would have taken a model's work as finished."""

    training: str
    conversion: str


def valid_work(study: Study, params: Params) -> dict[str, Keys]:
    """By model. It only reads, and leaves out models whose checkpoints are stale or absent."""
    corpus = _prepared(study, params)
    first = b'__version__ = "0.1.0"' in (study.package / "__init__.py").read_bytes()
    trainings = (
        _first_trainings(study, corpus) if first else find_trainings(study, corpus, study.package)
    )
    weights = {m: path for m in corpus if (path := finished_weights(study, m, trainings[m]))}
    if first:
        conversions = _first_conversions(study, params, weights)
    else:
        folders = result_folders(study, params, {m: [weights[m]] for m in weights}, study.package)
        conversions = {member: folders[member].name for member in weights}
    return {m.name: Keys(trainings[m].folder.name, conversions[m]) for m in weights}


def carry_over(study: Study, params: Params, valid: dict[str, Keys]) -> list[str]:
    """Put those checkpoints and their artifacts into .work/ under their new keys, and name them.

    The next `dvc repro` takes them from there. Nothing that exists is changed.
    """
    corpus = [member for member in _prepared(study, params) if member.name in valid]
    trainings = find_trainings(study, corpus, study.package)
    for member, training in trainings.items():
        old = Training(training.folder.with_name(valid[member.name].training))
        if not training.weights.exists():
            adopt_checkpoint(study, member, old, training)
    carried = [member for member in corpus if trainings[member].weights.exists()]
    folders = result_folders(
        study, params, {member: [trainings[member].weights] for member in carried}, study.package
    )
    for model, folder in folders.items():
        if not folder.exists():
            adopt_artifacts(study, model.name, valid[model.name].conversion, folder)
    return [member.name for member in carried]


def _prepared(study: Study, params: Params) -> list[Member]:
    return [m for m in members(study, params) if (study.splits(m.task) / "test").is_dir()]


def _first_code(study: Study, modules: str) -> str:
    hashes = [sha256_file(study.package / f"{module}.py") for module in modules.split()]
    return sha256_json([library_versions(), hashes])


def _first_trainings(study: Study, corpus: list[Member]) -> dict[Member, Training]:
    code = _first_code(study, _FIRST_TRAINING_CODE)
    tasks = {member.task for member in corpus}
    data = {task: data_fingerprint(study.splits(task), *TRAINING_SPLITS) for task in tasks}
    fields = ("name", "task", "width", "file", "source", "seed", "threads")
    trainings = {}
    for member in corpus:
        settings = {field: getattr(member.recipe, field) for field in fields}
        settings["train"] = member.recipe.train.model_dump()
        key = sha256_json([settings, data[member.task], code])[:16]
        trainings[member] = Training(study.work / "training" / f"{member.name}-{key}")
    return trainings


def _first_conversions(
    study: Study, params: Params, weights: dict[Member, Path]
) -> dict[Member, str]:
    settings = params.convert.model_dump(include={"calibration_examples", "per_channel_dense"})
    shared = [_first_code(study, _FIRST_CONVERSION_CODE), settings, params.seed]
    tasks = {member.task for member in weights}
    data = {task: data_fingerprint(study.splits(task), "fit", "test") for task in tasks}
    keys = {}
    for member, path in weights.items():
        own = [data[member.task], sha256_file(path), member.recipe.source, member.recipe.threads]
        keys[member] = f"{member.name}-{sha256_json([shared, *own])[:16]}"
    return keys
