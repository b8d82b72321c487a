"""The study's own store, mlflow.db and mlruns/: making it, and following the study's moves."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

from mlflow.entities import Param, RunTag

from opjoule.common.files import replacing
from opjoule.study.mlflow.runs import ARTIFACTS, MODEL_FOLDER, MODELS, PUBLISHED, marked
from opjoule.study.mlflow.store import KEY, Store, all_pages, all_runs, local_folder

_MEMORY = Path("/dev/shm")  # a folder in memory, on Linux
_WITH_FILES = (MODELS, ARTIFACTS, "reports", marked("reports", True), PUBLISHED)
_BEFORE = " before move "  # between an experiment's name and its id, until it is emptied


def database_uri(folder: Path) -> str:
    return f"sqlite:///{quote(str(folder / 'mlflow.db'))}"


@contextmanager
def own_database(root: Path) -> Iterator[str]:
    """Its URI. The caller holds the study's lock on it.

    A new one is filled aside, since MLflow cannot finish tables that it was interrupted in making.
    That is in memory where there is room, since SQLite waits for the disk many times in each run.
    """
    if (root / "mlflow.db").exists():
        yield database_uri(root)
        return
    roomy = os.access(_MEMORY, os.W_OK) and shutil.disk_usage(_MEMORY).free > 2**28
    with tempfile.TemporaryDirectory(dir=_MEMORY if roomy else None) as scratch:
        yield database_uri(Path(scratch))
        for journal in ("journal", "wal", "shm"):  # of a deleted one, and would damage this
            (root / f"mlflow.db-{journal}").unlink(missing_ok=True)
        with replacing(root / "mlflow.db") as arriving:
            shutil.copyfile(Path(scratch, "mlflow.db"), arriving)


def follow_move(store: Store) -> None:
    """Make anew, with all that they hold, the runs whose files were in another folder.

    MLflow keeps the place of a run's files as an absolute path, and has no call to change it.
    """
    client = store.client
    for experiment in _WITH_FILES:
        name = f"opjoule {experiment}"
        found = client.get_experiment_by_name(name)
        if found and found.artifact_location != store.location(experiment):
            if found.lifecycle_stage != "active":
                client.restore_experiment(found.experiment_id)
            client.rename_experiment(found.experiment_id, f"{name}{_BEFORE}{found.experiment_id}")
    pages = {}  # each run's experiment and id, by its former id
    for old in client.search_experiments(filter_string=f"name LIKE 'opjoule %{_BEFORE}%'"):
        experiment = old.name.partition(_BEFORE)[0].removeprefix("opjoule ")
        experiment_id = str(store.experiment_id(experiment, create=True))
        for run in list(all_runs(client, old.experiment_id)):
            pages[run.info.run_id] = experiment_id, _move_run(store, run, experiment_id)
        client.delete_experiment(old.experiment_id)
    if pages:
        _follow_links(store, pages)


def _move_run(store: Store, run: Any, experiment_id: str) -> str:
    client, old = store.client, run.info
    new = client.create_run(experiment_id, old.start_time, run.data.tags, old.run_name).info
    history = [m for name in run.data.metrics for m in client.get_metric_history(old.run_id, name)]
    client.log_batch(new.run_id, history, [Param(*each) for each in run.data.params.items()])
    client.log_inputs(new.run_id, run.inputs.dataset_inputs)
    if old.end_time:
        client.set_terminated(new.run_id, old.status, old.end_time)
    else:
        client.update_run(new.run_id, old.status)
    folder = local_folder(new.artifact_uri)
    if folder and (former := folder.parent.with_name(old.run_id)).is_dir():
        former.rename(folder.parent)
    if old.lifecycle_stage != "active":
        client.delete_run(new.run_id)
        client.restore_run(old.run_id)
    if KEY in run.data.tags:
        client.delete_tag(old.run_id, KEY)
    return str(new.run_id)


def _follow_links(store: Store, pages: dict[str, tuple[str, str]]) -> None:
    """Point the registry's versions and every run's links at the runs that were made anew."""
    client = store.client
    for version in sorted(all_pages(client.search_model_versions), key=lambda v: int(v.version)):
        if version.run_id in pages:
            name, run_id = version.name, pages[version.run_id][1]
            aliases = client.get_model_version(name, version.version).aliases
            source = f"runs:/{run_id}/{MODEL_FOLDER}"
            new = client.create_model_version(
                name, source, run_id, version.tags, None, version.description, 0
            )
            for alias in aliases:
                client.set_registered_model_alias(name, alias, new.version)
            client.delete_model_version(name, version.version)

    def followed(found: re.Match[str]) -> str:
        if found[2] not in pages:
            return found[0]
        experiment_id, run_id = pages[found[2]]
        return f"{experiment_id}/runs/{run_id}" if found[1] else run_id

    for experiment in client.search_experiments(filter_string="name LIKE 'opjoule %'"):
        for run in list(all_pages(client.search_runs, [experiment.experiment_id])):
            tags = {
                name: re.sub(r"(\d+/runs/)?\b([0-9a-f]{32})\b", followed, value)
                for name, value in run.data.tags.items()
            }
            if changed := tags.items() - run.data.tags.items():
                client.log_batch(run.info.run_id, tags=[RunTag(*each) for each in changed])
