"""Writing what a stored run lacks. Nothing else is written, so an interrupted run is mended too."""

import filecmp
import json
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from urllib.parse import urlparse
from urllib.request import url2pathname

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, RunInfo, RunTag

from opjoule.common.files import sha256_file, sha256_json
from opjoule.study.mlflow.database import shared_by_writers
from opjoule.study.mlflow.run import Data, Run
from opjoule.study.mlflow.stored import NAME, Stored

_FILES = "opjoule.files"  # a hash of what a server has been sent
_BATCH_RUNS = 8
_RUNS_PER_WRITER = 40  # fewer do not pay for its process
_MOST_WRITERS = 3  # SQLite takes one write at a time


@dataclass(frozen=True)
class Change:
    experiment_id: str
    run: Run
    stored: Stored
    tags: dict[str, str]  # all that it should have

    def is_due(self) -> bool:
        info = self.stored.info
        if info is None or info.status != self.run.status:
            return True
        lacking = self.new_tags() or self.new_metrics() or self.new_params() or self.new_data()
        return bool(lacking or _missing_files(self, info))

    def new_tags(self) -> dict[str, str]:
        return dict(self.tags.items() - self.stored.tags.items())

    def new_metrics(self) -> dict[str, float]:
        return dict(self.run.last_values.items() - self.stored.metrics.items())

    def new_params(self) -> dict[str, str]:
        return {k: value for k, value in self.run.params.items() if k not in self.stored.params}

    def new_data(self) -> Data | None:
        return None if self.stored.has_data else self.run.data


def write_changes(
    uri: str, changes: Sequence[Change], workers: int, database: Path | None
) -> Iterator[RunInfo]:
    """In their order. MLflow spends its time in Python, so many are shared among processes."""
    batches = [changes[at : at + _BATCH_RUNS] for at in range(0, len(changes), _BATCH_RUNS)]
    workers = min(workers, _MOST_WRITERS, len(changes) // _RUNS_PER_WRITER)
    write = partial(_write_batch, uri)
    if workers < 2 or sys.platform != "linux":
        for batch in batches:
            yield from write(batch)
        return
    yield from write(batches[0])  # here, so that the workers inherit SQLAlchemy's compiled queries
    # Forked, since importing MLflow again would cost most of the gain. Ctrl-C is ours to handle.
    forking = multiprocessing.get_context("fork")
    deaf = (signal.SIGINT, signal.SIG_IGN)
    with shared_by_writers(database), forking.Pool(workers, signal.signal, deaf) as pool:
        for written in pool.imap(write, batches[1:]):
            yield from written


def _write_batch(uri: str, changes: Sequence[Change]) -> list[RunInfo]:
    client = MlflowClient(uri)
    return [_write(client, change) for change in changes]


def _write(client: MlflowClient, change: Change) -> RunInfo:
    run, info, tags = change.run, change.stored.info, change.new_tags()
    if info is None:
        info = client.create_run(change.experiment_id, run.start_ms, tags, tags[NAME]).info
        tags = {}
    now_ms, fresh = round(1000 * time.time()), change.new_metrics()
    metrics = [Metric(name, fresh[name], now_ms, 0) for name in run.metrics if name in fresh]
    if fresh.keys() & run.curves:
        # With a fixed timestamp, MLflow itself drops the epochs that it already has.
        metrics += [
            Metric(name, value, info.start_time, epoch)
            for name, curve in run.curves.items()
            for epoch, value in enumerate(curve, start=1)
        ]
    if files := _missing_files(change, info):
        tags |= _send_files(client, info, run, files)
    if data := change.new_data():
        dataset = Dataset(data.name, data.digest, "local", json.dumps({"uri": data.path}))
        context = InputTag("mlflow.data.context", "training")
        client.log_inputs(info.run_id, [DatasetInput(dataset, [context])])
    params = [Param(name, value) for name, value in change.new_params().items()]
    client.log_batch(info.run_id, metrics, params, [RunTag(*tag) for tag in tags.items()])
    if info.status != run.status:
        if run.duration_s is None:
            client.update_run(info.run_id, run.status)  # with no end, so no duration is shown
        else:
            end_ms = info.start_time + round(1000 * run.duration_s)
            client.set_terminated(info.run_id, run.status, end_ms)
    return info


def _folder(info: RunInfo) -> Path | None:
    """Where a run's files lie, unless a server keeps them."""
    address = urlparse(info.artifact_uri)
    return Path(url2pathname(address.path)) if address.scheme in ("file", "") else None


def _missing_files(change: Change, info: RunInfo) -> dict[str, Path]:
    files = change.run.files | change.run.outputs
    if not files:
        return {}
    if folder := _folder(info):
        return {
            name: path
            for name, path in files.items()
            if not ((folder / name).is_file() and filecmp.cmp(folder / name, path))
        }
    return {} if change.stored.tags.get(_FILES) == _digest(files) else files


def _digest(files: dict[str, Path]) -> str:
    return sha256_json({name: sha256_file(path) for name, path in files.items()})[:16]


def _send_files(
    client: MlflowClient, info: RunInfo, run: Run, files: dict[str, Path]
) -> dict[str, str]:
    """Gives the tags that record it."""
    folder = _folder(info)
    for name, path in files.items():
        if not (folder and name in run.outputs and _linked(path, folder / name)):
            client.log_artifact(info.run_id, str(path), PurePosixPath(name).parent.name or None)
    return {} if folder else {_FILES: _digest(files)}


def _linked(source: Path, target: Path) -> bool:
    """Not a symbolic link, which MLflow refuses to serve, and which a retrain would redirect."""
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    try:
        os.link(source.resolve(), target)
    except OSError:  # another file system, or one without links
        return False
    return True
