"""Opening MLflow's store, and bringing its runs into line with ours."""

import gc
import logging
import os
import sqlite3
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import SQLAlchemyError

from opjoule.common.progress import Progress
from opjoule.study.mlflow.database import DATABASE, open_database
from opjoule.study.mlflow.experiments import DESCRIPTIONS, MODELS
from opjoule.study.mlflow.lineage import Lineage
from opjoule.study.mlflow.registry import register
from opjoule.study.mlflow.run import NOTE, Run
from opjoule.study.mlflow.stored import Stored, rekeyed, stored_runs
from opjoule.study.mlflow.writing import Change, write_changes

StoreError = (MlflowException, SQLAlchemyError, sqlite3.Error)


class Store:
    """MLFLOW_TRACKING_URI if it is set, else the study's own."""

    def __init__(self, root: Path, lineage: Lineage | None = None, workers: int = 1) -> None:
        logging.getLogger("mlflow").setLevel(logging.ERROR)
        self._lineage, self._workers = lineage or Lineage(), workers
        self.uri = os.environ.get("MLFLOW_TRACKING_URI", "")
        self._artifacts: Path | None = None  # a server chooses its own
        self._database = None if self.uri else root / DATABASE
        if self.uri:
            os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")  # its own takes minutes
            os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
        else:
            self.uri, self._artifacts = open_database(root, MlflowClient), root / "mlruns"
        self._client = MlflowClient(self.uri)
        # Or each full collection walks all that MLflow imported, which triples a search's time.
        gc.freeze()

    def update(self, experiment: str, runs: Sequence[Run]) -> int:
        """Write the runs that are new or have changed, mark the superseded, and count them all."""
        if not (experiment_id := self._experiment(experiment, needed=bool(runs))):
            return 0
        stored = rekeyed(stored_runs(self._client, experiment_id), runs)
        changes = []
        for run in runs:
            old = stored.get(run.key, Stored())
            changes.append(Change(experiment_id, run, old, self._lineage.tags(run, old)))
        for key, marks in self._lineage.leftovers(stored, runs).items():
            old = stored[key]
            as_it_is = Run(experiment, key, old.name, {}, status=old.status)
            changes.append(Change(experiment_id, as_it_is, old, old.tags | marks))

        due = [change for change in changes if not change.stored.removed and change.is_due()]
        progress = Progress(f"MLflow, {experiment}", len(due))
        written = write_changes(self.uri, due, self._workers, self._database)
        for change, info in zip(due, written, strict=True):
            stored[change.run.key] = replace(change.stored, info=info, tags=change.tags)
            progress.advance()
        for key, each in stored.items():
            self._lineage.add(experiment, key, each)
        if experiment == MODELS:
            kept = [run for run in runs if run.outputs and not stored[run.key].removed]
            register(self._client, {stored[run.key].run_id: run for run in kept})
        return len(due)

    def _experiment(self, experiment: str, needed: bool) -> str | None:
        name, tags = f"opjoule {experiment}", {NOTE: DESCRIPTIONS[experiment]}
        found = self._client.get_experiment_by_name(name)
        if not needed and (found is None or found.lifecycle_stage != "active"):
            return None
        if found is None:
            folder = self._artifacts and self._artifacts / name.replace(" ", "-")
            return self._client.create_experiment(name, folder.as_uri() if folder else None, tags)
        if found.lifecycle_stage != "active":
            self._client.restore_experiment(found.experiment_id)
        if NOTE not in found.tags:
            self._client.set_experiment_tag(found.experiment_id, NOTE, tags[NOTE])
        return str(found.experiment_id)
