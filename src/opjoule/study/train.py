"""Training into .work/, and the stage that takes the checkpoints from there."""

import logging
import shutil
import time
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock

from opjoule.common.files import (
    json_bytes,
    read_json,
    sha256_file,
    write_folder,
    write_json,
)
from opjoule.common.progress import Progress
from opjoule.models.training.checkpoint import Training
from opjoule.models.training.recipe import Recipe
from opjoule.study.corpus import Member, members
from opjoule.study.keys import training_data, training_key
from opjoule.study.layout import Study
from opjoule.study.params import Params
from opjoule.study.workers import attempt_jobs, refuse_failures

logger = logging.getLogger(__name__)

_TIMING = "timing.json"


def find_trainings(study: Study, corpus: Sequence[Member]) -> dict[Member, Training]:
    """Each model's folder in .work/, named by its key."""
    data = {task: training_data(study.splits(task)) for task in {each.task for each in corpus}}
    keys = {member: training_key(member.recipe, data[member.task]) for member in corpus}
    return {member: Training(study.work / "training" / key) for member, key in keys.items()}


def corpus_trainings(study: Study, params: Params) -> dict[Member, Training]:
    """Pulled checkpoints are finished work too. Training them again elsewhere gives other bytes."""
    trainings = find_trainings(study, members(study, params))
    for member, training in unfinished(study, trainings).items():
        adopt_checkpoint(study, member, training.folder.name, training)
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
    from opjoule.models.training.loop import train  # TensorFlow, in workers alone

    training.folder.mkdir(parents=True, exist_ok=True)
    with FileLock(training.folder / "lock"):  # queued experiments may share a model
        if not training.weights.exists():
            timing = {"started_utc": datetime.now(UTC).isoformat(timespec="seconds")}
            resumed, start_s = len(training.history), time.monotonic()
            train(recipe, splits, training)
            own = {"duration_s": round(time.monotonic() - start_s, 3), "epochs_before": resumed}
            write_json(training.folder / _TIMING, timing | own)


def train_corpus(study: Study, params: Params) -> None:
    """One stage for all families, so that each worker imports TensorFlow once and none idles."""
    trainings = corpus_trainings(study, params)
    families = defaultdict(list)
    for member in trainings:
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


def adopt_checkpoint(study: Study, member: Member, key: str, target: Training) -> None:
    """Fill `target` with what was trained under `key`, if the stage's output or .work/ has it."""
    path = study.training_record(member.family, member.name)
    weights = study.weights(member.family, member.name)
    record = read_json(path) if path.exists() and weights.exists() else None
    if record and (record["key"], record["sha256"]) == (key, sha256_file(weights)):
        target.adopt(record["history"], weights.read_bytes())
    elif (finished := Training(target.folder.with_name(key))).weights.exists():
        target.adopt(finished.history, finished.weights.read_bytes())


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
