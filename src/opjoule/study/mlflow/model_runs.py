"""A run for each trained model, for each artifact, and for each artifact's estimate on a board."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from opjoule.analysis import estimates
from opjoule.common.files import read_json, sha256_file, sha256_json
from opjoule.common.tables import read_own_table
from opjoule.models.training.checkpoint import best_epoch
from opjoule.records.freeze import PREDICTORS, artifact_name
from opjoule.study.corpus import Member, Model, is_standin, models
from opjoule.study.families import Pretrained
from opjoule.study.layout import Study
from opjoule.study.mlflow.runs import (
    ARTIFACTS,
    ESTIMATES,
    MODEL_FOLDER,
    MODELS,
    Run,
    milliseconds,
    numbers,
    texts,
)
from opjoule.study.params import Params
from opjoule.study.quality import QUALITY
from opjoule.study.train import find_trainings, training_record
from opjoule.study.validate import VALIDATION

STANDIN_NOTE = "Trained on stand-in data: the graph is real, and its scores mean nothing."
Row = dict[Any, Any]
Rows = dict[str, list[Row]]  # by model


def model_runs(study: Study, params: Params) -> Iterator[Run]:
    """DVC's checkpoints, the trainings in .work/ that have not reached them, and trained files."""
    if not study.acquired.exists():
        return
    acquired, quality = read_json(study.acquired), _table(study, QUALITY)
    corpus = [model for model in models(study, params) if model.task in acquired]
    times = read_json(study.training_times) if study.training_times.exists() else {}
    prepared = [m for m in corpus if isinstance(m, Member) and study.splits(m.task).is_dir()]
    trainings = find_trainings(study, prepared) if prepared else {}
    for model in corpus:
        data = (
            model.task + (" (stand-in)" if acquired[model.task]["standin"] else ""),
            sha256_json(acquired[model.task])[:16],
            study.raw(model.task).relative_to(study.root).as_posix(),
        )
        run = replace(_described(study, params, model), data=data)
        if isinstance(model, Pretrained):
            hashes = [sha256_file(path) for path in model.files]
            digest = hashes[0] if len(hashes) == 1 else sha256_json(hashes)
            run = replace(
                run, key=f"{model.name}-{digest[:16]}", tags=run.tags | {"sha256": digest}
            )
            yield _with_files(study, run, model.files, quality[model.name])
            continue
        records = {}
        if model in trainings and trainings[model].history:
            records[trainings[model].folder.name] = training_record(model, trainings[model])
        if (path := study.training_record(model.family, model.name)).exists():
            record = read_json(path)
            records[record["key"]] = record
        for key, record in records.items():
            trained = _trained(run, record, times.get(key))
            if "sha256" in record:
                weights = study.weights(model.family, model.name)
                trained = _with_files(study, trained, [weights], quality[model.name])
            yield trained


def artifact_runs(study: Study, trainings: list[Run]) -> Iterator[Run]:
    quality, validation = _table(study, QUALITY), _table(study, VALIDATION)
    makers = {path: run.key for run in trainings for path in run.files.values()}
    for row in (row for rows in _table(study, PREDICTORS).values() for row in rows):
        model, precision = row["model"], row["precision"]
        if not (path := study.tflite(model, precision)).exists():
            continue
        metrics, digest = numbers(row), sha256_file(path)
        tags = {name: value for name, value in row.items() if name not in metrics}
        tags |= {"sha256": digest, "path": path.relative_to(study.root).as_posix()}
        for checks in (each for each in validation[model] if each["precision"] == precision):
            metrics |= numbers(checks)
        for score in (each for each in quality[model] if each["stage"] == precision):
            metrics |= _if_standin(_scores(score), row["standin"])
            if score["primary"]:
                tags |= {"quality_passed": score["passed"], "waiver": score["waiver"]}
        yield Run(
            *artifact_link(model, precision, digest),
            artifact_name(model, precision),
            texts(tags),
            metrics=metrics,
            files={path.name: path},
            note=STANDIN_NOTE if row["standin"] else "",
            links={"training": (MODELS, makers[path])} if path in makers else {},
        )


def estimate_runs(study: Study) -> Iterator[Run]:
    """They have no `rig` and none of a measurement's metrics, so no search for those finds one."""
    for row in (row for rows in _table(study, estimates.MODELS).values() for row in rows):
        figures = numbers({name: row[name] for name in row if name.startswith("estimated_")})
        if not figures:
            continue
        metrics = {re.sub("_([sj])(?=_|$)", r"_u\1", name): 1e6 * figures[name] for name in figures}
        metrics |= numbers({"macs": row["macs"], "estimated_ram_bytes": row["ram_bytes"]})
        metrics |= _if_standin(numbers({f"test_{row['metric']}": row["score"]}), row["standin"])
        shown = ("model", "precision", "family", "task", "standin", "sha256", "fits", "warnings")
        tags = {name: row[name] for name in shown}
        link = artifact_link(row["model"], row["precision"], row["sha256"])
        yield Run(
            ESTIMATES,
            f"{row['board']}/{link[1]}/{sha256_json(metrics)[:8]}",
            f"estimated {artifact_name(row['model'], row['precision'])} on {row['board']}",
            texts(tags | {"estimated": True, "estimated_for": row["board"]}),
            metrics=metrics,
            note=f"Estimated, and no measurement. {row['rests_on']}",
            links={"artifact": link},
        )


def artifact_link(model: str, precision: str, sha256: str) -> tuple[str, str]:
    """The experiment and key of that very file's run."""
    return ARTIFACTS, f"{artifact_name(model, precision)}/{sha256[:16]}"


def _described(study: Study, params: Params, model: Model) -> Run:
    standin, pretrained = is_standin(study, model.task), isinstance(model, Pretrained)
    tags = {
        "model": model.name,
        "family": model.family,
        "architecture": params.architecture(model.family),
        "task": model.task,
        "role": params.families[model.family].role,
        "standin": standin,
        "pretrained": pretrained,
        "replicate_of": model.replicate_of,
    }
    note = STANDIN_NOTE if standin and not pretrained else ""
    return Run(MODELS, "", model.name, texts(tags), note=note)


def _trained(run: Run, record: dict[str, Any], timing: dict[str, Any] | None) -> Run:
    """A training that was resumed, or done elsewhere, has no known duration and shows none."""
    history = record["history"]
    curves = {name: [epoch[name] for epoch in history] for name in history[0]}
    return replace(
        run,
        key=record["key"],
        tags=run.tags | texts({"sha256": record.get("sha256")}),
        params=texts(record["settings"]),
        metrics={"best_epoch": float(best_epoch(history))},
        curves=_if_standin(curves, run.tags["standin"] == "true"),
        status="FINISHED" if len(history) == record["settings"]["epochs"] else "RUNNING",
        start_ms=milliseconds(timing["started_utc"]) if timing else None,
        duration_s=timing["duration_s"] if timing and not timing["epochs_before"] else None,
    )


def _with_files(study: Study, run: Run, sources: Sequence[Path], quality: list[Row]) -> Run:
    """A model's run with its own files, the artifacts made from those very files, and their scores.

    Each file gets a tag `sha256.<file>`, less the brackets and the like that MLflow refuses.
    """
    made = read_json(path)["sha256"] if (path := study.scores(run.name)).exists() else {}
    if not all(path.exists() and sha256_file(path) in made.values() for path in sources):
        made = {}
    files = [study.tflite(run.name, precision) for precision in made]
    files += [path for path in sources if path.suffix.lower() != ".tflite"]
    hashes = {path: sha256_file(path) for path in files if path.exists()}
    tags = {"sha256." + re.sub(r"[^\w. -]", "_", path.name): hashes[path] for path in hashes}
    scores: dict[str, float] = {}
    for row in (row for row in quality if row["sha256"] in made.values()):
        scores |= {f"{row['stage']}_{name}": value for name, value in _scores(row).items()}
    return replace(
        run,
        tags=run.tags | tags,
        metrics=run.metrics | _if_standin(scores, run.tags["standin"] == "true"),
        files={f"{MODEL_FOLDER}/{path.name}": path for path in hashes},
    )


def _scores(row: Row) -> dict[str, float]:
    """A row of quality.csv: the test score, and the ends of its interval."""
    name = f"test_{row['metric']}"
    return numbers(
        {name: row["value"], **{f"{name}_{end}": row.get(end) for end in ("low", "high")}}
    )


def _if_standin(figures: dict[str, Any], standin: bool) -> dict[str, Any]:
    return {f"standin_{name}" if standin else name: value for name, value in figures.items()}


def _table(study: Study, name: str) -> Rows:
    rows: Rows = defaultdict(list)
    if (path := study.reports / name).exists():
        for row in read_own_table(path).to_dict("records"):
            rows[row["model"]].append(row)
    return rows
