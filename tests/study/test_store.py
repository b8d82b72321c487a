"""The store and the registry, with runs made by hand."""

import shutil
from dataclasses import replace

import pytest

from opjoule.study.mlflow.database import database_uri, follow_move, own_database
from opjoule.study.mlflow.registry import register
from opjoule.study.mlflow.runs import NOTE, Run
from opjoule.study.mlflow.store import KEY, MlflowClient, Store, local_folder

pytestmark = pytest.mark.slow

TAGS = {"family": "f", "task": "t", "standin": "false"}
TRIALS = [Run("trials", str(n), f"trial {n}", {"campaign": "c"}, {}, {"n": n}) for n in range(16)]


@pytest.fixture(scope="module")
def empty(tmp_path_factory):
    root = tmp_path_factory.mktemp("store")
    with pytest.raises(KeyboardInterrupt), own_database(root) as uri:
        MlflowClient(uri)
        raise KeyboardInterrupt
    assert not list(root.iterdir())
    (root / "mlflow.db-wal").write_text("of a store that was deleted")
    with own_database(root) as uri:
        MlflowClient(uri)
    assert [path.name for path in root.iterdir()] == ["mlflow.db"]
    return root / "mlflow.db"


@pytest.fixture
def store(empty, tmp_path):
    (tmp_path / "a").mkdir()
    shutil.copy(empty, tmp_path / "a")
    return Store(database_uri(tmp_path / "a"), "mine", tmp_path / "a/mlruns", workers=2)


@pytest.fixture
def training(tmp_path):
    def trained(weights):
        (file := tmp_path / weights / "m.h5").parent.mkdir(exist_ok=True)
        file.write_text(weights)
        tags, curves = TAGS | {"sha256": weights}, {"loss": [0.5, 0.25]}
        return Run("models", weights, "m", tags, {"w": "8"}, {}, curves, {"model/m.h5": file})

    return trained


def stored(store, experiment):
    found = store.client.get_experiment_by_name(f"opjoule {experiment}")
    return store.client.search_runs([found.experiment_id])


def names(store, experiment):
    return sorted(run.info.run_name for run in stored(store, experiment))


def send(store, training):
    store.update("models", [training])
    register(store, [training])


def current_weights(store, name="m"):
    run = store.client.get_run(store.client.get_model_version_by_alias(name, "current").run_id)
    return (local_folder(run.info.artifact_uri) / "model/m.h5").read_text()


def test_several_writers_and_then_duplicates_leave_one_run_for_each_key(store, monkeypatch):
    monkeypatch.setattr("opjoule.study.mlflow.store._RUNS_PER_WRITER", 8)
    assert store.update("trials", TRIALS) == 16
    client, (first, removed, *_) = store.client, stored(store, "trials")
    client.create_run(first.info.experiment_id, tags={KEY: first.data.tags[KEY]})
    own = client.create_run(first.info.experiment_id, run_name="the user's own")
    client.delete_run(removed.info.run_id)
    assert store.update("trials", TRIALS) == 0
    ours = [run for run in stored(store, "trials") if run.info.run_id != own.info.run_id]
    assert len(ours) == 15 == len(stored(store, "trials")) - 1
    assert all(run.data.metrics["n"] == int(run.data.tags[KEY]) for run in ours)


def test_a_run_that_was_cut_short_is_completed_and_a_users_note_stays(store):
    trial = replace(TRIALS[1], links={"report": ("reports", "r")})
    store.update("trials", [replace(trial, metrics={}, status="RUNNING")])
    (run,) = stored(store, "trials")
    store.client.set_tag(run.info.run_id, NOTE, "The fan was off.")
    store.update("reports", [Run("reports", "r", "report", {})])
    assert [store.update("trials", [trial]) for _ in range(2)] == [1, 0]
    (run,) = stored(store, "trials")
    assert (run.info.status, run.data.metrics) == ("FINISHED", {"n": 1})
    assert run.data.tags[NOTE].startswith("The fan was off.\n\nLineage: [its report](")


def test_a_training_keeps_its_run_under_a_new_key_and_a_retrain_supersedes_it(store, training):
    def after(run):
        send(store, run)
        keys = {each.data.tags[KEY]: each.info.run_name for each in stored(store, "models")}
        versions = store.client.search_model_versions("tags.superseded = 'false'")
        return keys, [int(each.version) for each in versions]

    assert after(replace(training("a"), key="old", tags=TAGS, files={})) == ({"old": "m"}, [])
    assert after(training("a")) == ({"a": "m"}, [1])
    assert after(training("b")) == ({"a": "m (superseded)", "b": "m"}, [2])
    assert after(training("a")) == ({"a": "m", "b": "m (superseded)"}, [1])


def test_a_variant_shares_what_is_equal_and_becomes_the_study_once_applied(store, training):
    result = Run("results", "same file", "m on host", {}, metrics={"latency_us": 5})
    send(store, training("a"))
    store.update("results", [result])
    store.update("trials", TRIALS[:1])

    variant = replace(store, variant="lucky")
    assert variant.update("models", [training("b")]) == 1
    assert variant.update("trials", TRIALS[:2]) == 1
    assert store.update("trials", TRIALS[:2]) == 0  # the study finds it among its local campaigns
    assert names(store, "trials") == ["trial 0", "trial 1 (experiment lucky)"]
    remeasured = [replace(result, metrics={"latency_us": 6})]
    assert [variant.update("results", remeasured) for _ in range(2)] == [1, 0]
    assert store.update("models", [training("a")]) == store.update("results", [result]) == 0
    assert names(store, "models") == ["m", "m (experiment lucky)"]
    latencies = {r.data.tags.get("superseded"): r.data.metrics for r in stored(store, "results")}
    assert latencies == {"false": {"latency_us": 5}, None: {"latency_us": 6}}

    send(store, training("b"))
    assert names(store, "models") == ["m", "m (superseded)"] and current_weights(store) == "b"
    assert not any("dvc_experiment" in run.data.tags for run in stored(store, "models"))


def test_runs_of_an_earlier_release_on_a_shared_store_go_to_the_study_they_match(store, training):
    """That release named no study, and gave its versions the checkpoint's hash as `sha256`."""
    client, experiment_id = store.client, store.experiment_id("models", create=True)
    client.create_registered_model("m", {"opjoule": "true"})
    for weights in ("a", "someone else's"):
        tags = {KEY: f"old {weights}", "sha256": weights, "superseded": "false"}
        run_id = client.create_run(experiment_id, tags=tags, run_name="m").info.run_id
        client.create_model_version(
            "m", f"runs:/{run_id}/model", run_id, tags | {"opjoule": "true"}
        )
    send(Store(store.uri, "new"), training("b"))
    send(Store(store.uri, "old"), training("a"))
    studies = {
        run.data.tags["sha256"]: run.data.tags.get("study") for run in stored(store, "models")
    }
    assert studies == {"a": "old", "b": "new", "someone else's": None}
    assert names(store, "models") == ["m"] * 3
    assert (current_weights(store), current_weights(store, "new.m")) == ("a", "b")
    version = client.get_model_version_by_alias("m", "current")
    assert int(version.version) == 1 and "sha256" not in version.tags


def test_a_move_loses_no_note_no_superseded_file_and_no_link(store, training, tmp_path):
    send(store, training("a"))
    store.update("trials", [replace(TRIALS[0], links={"training": ("models", "a")})])
    send(store, training("b"))
    for run in stored(store, "models"):
        store.client.set_tag(run.info.run_id, NOTE, f"My note on {run.data.tags[KEY]}")
    (tmp_path / "a").rename(moved := tmp_path / "why? 50%20")

    store = Store(database_uri(moved), "mine", moved / "mlruns")
    follow_move(store)
    assert store.update("models", [training("b")]) == 0 and current_weights(store) == "b"
    (trial,) = stored(store, "trials")
    old = store.client.get_run(trial.data.tags["training_run"])
    assert (old.info.run_name, old.data.tags[NOTE]) == ("m (superseded)", "My note on a")
    assert f"{old.info.experiment_id}/runs/{old.info.run_id}" in trial.data.tags[NOTE]
    assert (local_folder(old.info.artifact_uri) / "model/m.h5").read_text() == "a"
    assert len(store.client.get_metric_history(old.info.run_id, "loss")) == 2
    assert len(store.client.search_model_versions()) == len(stored(store, "models")) == 2
