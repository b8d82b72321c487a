"""The store under stress, with runs made by hand."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from opjoule.study.mlflow.database import open_database
from opjoule.study.mlflow.run import NOTE, Run
from opjoule.study.mlflow.store import MlflowClient, Store
from opjoule.study.mlflow.stored import KEY

TAGS = {"family": "f", "task": "t", "standin": "false"}
TRIALS = [Run("trials", str(n), f"trial {n}", {"campaign": "c"}, {}, {"n": n}) for n in range(80)]


@pytest.fixture(scope="module")
def empty(tmp_path_factory):
    """Made where an interrupted start, of this release and of the first, has left its remains."""
    root = tmp_path_factory.mktemp("store")
    (root / "mlflow.db-old").touch()  # a user's backup
    with closing(sqlite3.connect(root / "mlflow.db")) as half_made:
        half_made.executescript("CREATE TABLE experiments (a); CREATE TABLE _alembic_tmp_runs (a)")

    def interrupted(uri):
        sqlite3.connect(uri.removeprefix("sqlite:///")).execute("CREATE TABLE runs (a)")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        open_database(root, interrupted)
    open_database(root, MlflowClient)
    assert sorted(path.name for path in root.glob("mlflow.db*")) == ["mlflow.db", "mlflow.db-old"]
    return root / "mlflow.db"


@pytest.fixture
def store(empty, tmp_path, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    shutil.copy(empty, tmp_path)
    return Store(tmp_path, workers=2)


def stored(store, experiment):
    client = MlflowClient(store.uri)
    found = client.get_experiment_by_name(f"opjoule {experiment}")
    return client.search_runs([found.experiment_id])


def test_several_writers_and_then_duplicates_leave_one_run_for_each_key(store, tmp_path):
    assert store.update("trials", TRIALS) == 80
    assert [path.name for path in tmp_path.glob("mlflow.db*")] == ["mlflow.db"]
    client, (first, removed, *_) = MlflowClient(store.uri), stored(store, "trials")
    client.create_run(first.info.experiment_id, tags={KEY: first.data.tags[KEY]})
    own = client.create_run(first.info.experiment_id, run_name="the user's own")
    client.delete_run(removed.info.run_id)
    assert store.update("trials", TRIALS) == 0
    ours = [run for run in stored(store, "trials") if run.info.run_id != own.info.run_id]
    assert len(ours) == 79 == len(stored(store, "trials")) - 1
    assert all(run.data.metrics["n"] == int(run.data.tags[KEY]) for run in ours)


def test_a_run_that_was_cut_short_is_completed_and_a_users_note_stays(store):
    report = Run("reports", "r", "report", {})
    trial = replace(TRIALS[1], links={"report": ("reports", "r")})
    store.update("trials", [replace(trial, metrics={}, status="RUNNING")])
    client, (run,) = MlflowClient(store.uri), stored(store, "trials")
    client.set_tag(run.info.run_id, NOTE, "The fan was off.")
    store.update("reports", [report])
    assert [store.update("trials", [trial]) for _ in range(2)] == [1, 0]
    (run,) = stored(store, "trials")
    assert (run.info.status, run.data.metrics) == ("FINISHED", {"n": 1})
    assert run.data.tags[NOTE].startswith("The fan was off.\n\nLineage: [its report](")


def test_a_training_keeps_its_run_under_a_new_key_and_a_retrain_supersedes_it(store, tmp_path):
    (weights := tmp_path / "m.h5").write_bytes(b"weights")
    first = Run("models", "old key", "m", TAGS, curves={"loss": [0.5, 0.25]})
    rekeyed = replace(first, key="new key", tags=TAGS | {"sha256": "a"}, outputs={"m.h5": weights})
    retrained = replace(rekeyed, key="other", tags=TAGS | {"sha256": "b"})
    client = MlflowClient(store.uri)

    def after(run):
        store.update("models", [run])
        names = {each.data.tags[KEY]: each.info.run_name for each in stored(store, "models")}
        versions = client.search_model_versions("tags.superseded = 'false'")
        return names, [int(each.version) for each in versions]

    assert after(first) == ({"old key": "m"}, [])
    assert after(rekeyed) == ({"new key": "m"}, [1])
    assert after(retrained) == ({"new key": "m (superseded)", "other": "m"}, [2])
    assert after(rekeyed) == ({"new key": "m", "other": "m (superseded)"}, [1])
