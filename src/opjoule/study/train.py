"""Training into .work/, and the stage that takes the checkpoints from there."""

import logging
import shutil
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from typing import Any

from filelock import FileLock

from opjoule.common.errors import OpjouleError
from opjoule.common.files import (
    json_bytes,
    read_json,
    sha256_file,
    sha256_json,
    write_folder,
    write_json,
)
from opjoule.common.progress import Progress
from opjoule.models.checkpoint import Training
from opjoule.models.settings import Recipe
from opjoule.models.startup import import_tensorflow
from opjoule.study.corpus import Member, members, task_definition
from opjoule.study.fingerprints import TRAINING_CODE, code_fingerprint, data_fingerprint
from opjoule.study.layout import PACKAGE, Study
from opjoule.study.params import Params
from opjoule.study.workers import attempt_jobs, refuse_failures

logger = logging.getLogger(__name__)

TRAINING_SPLITS = ("fit", "validation")
_TIMING = "timing.json"


def find_trainings(
    study: Study, corpus: Sequence[Member], package: Path = PACKAGE
) -> dict[Member, Training]:
    """Each model's folder in .work/, named by its settings, data and code."""
    code = cache(partial(code_fingerprint, package=package))
    data = {}
    for name in {member.task for member in corpus}:
        files = data_fingerprint(study.splits(name), *TRAINING_SPLITS)
        task = task_definition(study, name)
        data[name] = [files, task.input_shape, task.classes]

    def folder(recipe: Recipe) -> Path:
        settings = asdict(recipe) | {"train": recipe.train.model_dump()}
        settings |= {"source": code(recipe.source), "file": None}
        key = sha256_json([settings, data[recipe.task], code(TRAINING_CODE)])[:16]
        return study.work / "training" / f"{recipe.name}-{key}"

    return {member: Training(folder(member.recipe)) for member in corpus}


def corpus_trainings(study: Study, params: Params) -> dict[Member, Training]:
    """For training outside DVC, which is wasted unless the stages would run the same code."""
    corpus = members(study, params)
    trainings = find_trainings(study, corpus)
    if trainings != find_trainings(study, corpus, study.package):
        raise OpjouleError(
            "The study's training code differs from the installed opjoule's. Run its own: "
            "`make install`, then `.venv/bin/opjoule train`."
        )
    _adopt_checkpoints(study, trainings)
    return trainings


def unfinished(study: Study, trainings: dict[Member, Training]) -> dict[Member, Training]:
    """Longest first, roughly, so that no worker is left alone with a long job at the end."""

    def work(member: Member) -> tuple[int, int]:
        fitting_bytes = (study.splits(member.task) / "fit/values.npy").stat().st_size
        return fitting_bytes * member.recipe.train.epochs, member.recipe.width or 0

    pending = [member for member in trainings if not trainings[member].weights.exists()]
    return {member: trainings[member] for member in sorted(pending, key=work, reverse=True)}


def train_here(study: Study, trainings: dict[Member, Training], workers: int) -> None:
    jobs = {
        member.name: partial(train_job, member.recipe, study.splits(member.task), training)
        for member, training in unfinished(study, trainings).items()
    }

    def epochs_done() -> int:
        return sum(len(training.history) for training in trainings.values())

    epochs = sum(member.recipe.train.epochs for member in trainings)
    progress = Progress("Training, epochs", epochs, epochs_done())
    _, failures = attempt_jobs(
        jobs, workers, lambda _: progress.advance(steps=epochs_done() - progress.done)
    )
    refuse_failures("Training", failures)


def train_job(recipe: Recipe, splits: Path, training: Training) -> None:
    import_tensorflow()  # by workers alone
    from opjoule.models.training import train

    training.folder.mkdir(parents=True, exist_ok=True)
    with FileLock(training.folder / "lock"):  # queued experiments may share a model
        if not training.weights.exists():
            timing = {"started_utc": datetime.now(UTC).isoformat(timespec="seconds")}
            resumed, start_s = len(training.history), time.monotonic()
            train(recipe, splits, training)
            own = {"duration_s": round(time.monotonic() - start_s, 3), "epochs_before": resumed}
            write_json(training.folder / _TIMING, timing | own)


def train_corpus(study: Study, params: Params, only: str | None = None) -> None:
    """One stage for all families, so that each worker imports TensorFlow once and none idles."""
    corpus = [member for member in members(study, params) if only in (None, member.family)]
    trainings = find_trainings(study, corpus)
    _adopt_checkpoints(study, trainings)
    families = defaultdict(list)
    for member in corpus:
        families[member.family].append(member)
    pending = unfinished(study, trainings)
    for family, own in families.items():
        count = sum(member in pending for member in own)
        logger.info(f"{family}: {count} to train, {len(own) - count} already finished")
    train_here(study, trainings, params.workers)

    for family, own in families.items():
        files = {}
        for member in own:
            weights = trainings[member].weights
            record = training_record(member, trainings[member]) | {"sha256": sha256_file(weights)}
            files[study.training_record(family, member.name).name] = json_bytes(record)
            files[study.weights(family, member.name).name] = weights.read_bytes()
        write_folder(study.checkpoints / family, files)
    _write_times(study, trainings)
    _drop_removed_families(study, params)


def training_record(member: Member, training: Training) -> dict[str, Any]:
    recipe = member.recipe
    settings = {**(recipe.parameters or {"width": recipe.width})}
    settings |= {"seed": recipe.seed, "threads": recipe.threads}
    return {
        "format_version": 1,
        "key": training.folder.name,
        "settings": settings | recipe.train.model_dump(),
        "history": training.history,
    }


def finished_weights(study: Study, member: Member, training: Training) -> Path | None:
    """From the stage's output if that is this very training's, or else from .work/."""
    path = study.training_record(member.family, member.name)
    weights = study.weights(member.family, member.name)
    if path.exists() and weights.exists():
        record = read_json(path)
        if (record["key"], record["sha256"]) == (training.folder.name, sha256_file(weights)):
            return weights
    return training.weights if training.weights.exists() else None


def adopt_checkpoint(study: Study, member: Member, finished: Training, target: Training) -> None:
    if weights := finished_weights(study, member, finished):
        record = study.training_record(member.family, member.name)
        history = finished.history if weights == finished.weights else read_json(record)["history"]
        target.adopt(history, weights.read_bytes())


def _adopt_checkpoints(study: Study, trainings: dict[Member, Training]) -> None:
    """Pulled checkpoints are finished work too. Training them again elsewhere gives other bytes."""
    for member, training in unfinished(study, trainings).items():
        adopt_checkpoint(study, member, training, training)


def _write_times(study: Study, trainings: dict[Member, Training]) -> None:
    """Apart from the checkpoints, whose bytes are the same on every run."""
    times = read_json(study.training_times) if study.training_times.exists() else {}
    for training in trainings.values():
        if (training.folder / _TIMING).exists():
            times[training.folder.name] = read_json(training.folder / _TIMING)
    write_json(study.training_times, times)


def _drop_removed_families(study: Study, params: Params) -> None:
    """Or another clone could not match this stage. DVC's cache keeps them for earlier commits."""
    study.checkpoints.mkdir(exist_ok=True)
    built = {name for name, family in params.families.items() if not family.pretrained}
    for folder in study.checkpoints.iterdir():
        if folder.is_dir() and folder.name not in built:
            shutil.rmtree(folder)
    for stamp in study.watched.glob("*.json"):
        if stamp.stem not in params.families:
            stamp.unlink()
