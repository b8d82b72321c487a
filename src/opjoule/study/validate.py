"""The stage that runs every artifact over its whole bank, and keeps the outputs as references."""

import logging
import shutil
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandas as pd

from opjoule.common.errors import OpjouleError
from opjoule.common.files import read_json, sha256_file, sha256_json
from opjoule.common.tables import write_table
from opjoule.models.validation import Validation, validate_artifact, write_tflm_reference
from opjoule.records.freeze import Artifact, linked_edit_advice
from opjoule.study.corpus import artifacts, task_definition
from opjoule.study.layout import Study
from opjoule.study.params import Params
from opjoule.study.syntax import program_imports
from opjoule.study.workers import attempt_jobs, counting

logger = logging.getLogger(__name__)

VALIDATION = "validation.csv"


def validate_corpus(study: Study, params: Params) -> None:
    corpus = artifacts(study, params)
    _refuse_changed(study, corpus)
    study.references.mkdir(parents=True, exist_ok=True)
    tasks = {task: task_definition(study, task) for task in params.tasks}
    kept = _tflm_references(study, corpus)
    jobs: dict[str, Callable[[], Any]] = {  # these take by far the longest, so they start first
        artifact.reference("tflm"): partial(write_tflm_reference, *_files(study, artifact), path)
        for artifact, path in kept.items()
        if not path.exists()
    }
    for artifact in corpus:
        jobs[artifact.name] = partial(
            validate_artifact,
            artifact,
            tasks[artifact.task],
            *_files(study, artifact),
            study.artifacts / artifact.reference("litert"),
            ours=not params.families[artifact.family].pretrained,
        )
    done, refusals = attempt_jobs(jobs, params.workers, counting("Validation", jobs))
    results = {a.name: done.get(a.name) or Validation(problem=refusals[a.name]) for a in corpus}
    table = pd.DataFrame(
        {"model": a.model, "precision": a.precision, **vars(results[a.name])} for a in corpus
    )
    write_table(table, study.reports / VALIDATION)
    faulty = sum(bool(result.fault) for result in results.values())
    logger.info(
        f"{table['invocations'].sum():,} invocations; {faulty} of {len(corpus)} artifacts faulty"
    )

    for artifact, path in kept.items():
        if refusal := refusals.get(artifact.reference("tflm")):
            logger.warning(f"{artifact.model} does not run in TFLite Micro: {refusal}")
        else:
            shutil.copyfile(path, study.artifacts / artifact.reference("tflm"))


def _refuse_changed(study: Study, corpus: list[Artifact]) -> None:
    for artifact in corpus:
        path = study.tflite(artifact.model, artifact.precision)
        if (
            sha256_file(path)
            != read_json(study.scores(artifact.model))["sha256"][artifact.precision]
        ):
            raise OpjouleError(
                f"{path} has changed since it was scored. Restore it with "
                f"`dvc repro convert`.{linked_edit_advice(path)}"
            )


def _files(study: Study, artifact: Artifact) -> tuple[Path, Path]:
    return study.tflite(artifact.model, artifact.precision), study.artifacts / artifact.bank


def _tflm_references(study: Study, corpus: list[Artifact]) -> dict[Artifact, Path]:
    """Where .work/ keeps each INT8 artifact's outputs in TFLite Micro, whose kernels are slow."""
    if not find_spec("tflite_micro"):
        logger.warning(
            "tflite-micro is not installed, so the freeze will hold no outputs to check a board by"
        )
        return {}
    code = program_imports("models/validation.py").digest
    shared, kept = [version("tflite-micro"), code], {}
    for artifact in corpus:
        if artifact.precision == "int8":
            key = sha256_json([*shared, *map(sha256_file, _files(study, artifact))])[:16]
            kept[artifact] = study.work / "tflm" / f"{artifact.model}-{key}.npy"
    return kept
