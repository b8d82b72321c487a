"""MLflow as a view of the study, through the real store and a real server."""

import json
import re
import socket
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import unquote, urlparse

import numpy as np
import pandas as pd
import pytest
import requests

from opjoule.cli import main
from opjoule.common.files import sha256_file
from opjoule.study.layout import Study
from opjoule.study.mlflow.result_runs import Report, report_runs
from opjoule.study.mlflow.store import MlflowClient
from opjoule.study.mlflow.track import track_everything
from opjoule.study.params import load_params
from tests.conftest import ROOT
from tests.study.servers import free_port, serving
from tests.study.studies import Checkout, documented

pytestmark = pytest.mark.slow


def runs(client, experiment, query=""):
    found = client.get_experiment_by_name(f"opjoule {experiment}")
    return client.search_runs([found.experiment_id], query)


def client_of(study):
    return MlflowClient(f"sqlite:///{study.root / 'mlflow.db'}")


def folder_of(run):
    return Path(unquote(urlparse(run.info.artifact_uri).path))


@pytest.fixture
def track(study, monkeypatch):
    monkeypatch.chdir(study.root)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)

    def run():
        assert main(["track"]) == 0

    return run


def test_every_model_artifact_and_trial_is_a_run(finished):
    counts = Counter(experiment for experiment, _, _ in finished.tracked_runs())
    assert [counts[f"opjoule {kind}"] for kind in ("models", "artifacts", "trials")] == [3, 6, 12]
    client = client_of(finished)

    (model,) = runs(client, "models", "tags.family = 'dw_conv' and tags.task = 'cifar10'")
    assert model.data.params["width"] == "32"
    assert len(client.get_metric_history(model.info.run_id, "standin_validation_loss")) == 2
    assert model.data.metrics["standin_int8_test_accuracy"] > 0.55

    (artifact,) = runs(
        client, "artifacts", "tags.model = 'std_conv_16' and tags.precision = 'int8'"
    )
    by_hand = 32 * 32 * 27 * 16 + 16 * 16 * 9 * 16 * 32 + 8 * 8 * 9 * 32 * 32 + 32 * 10
    assert artifact.data.metrics["macs"] == by_hand

    trials = runs(client, "trials", "tags.rig = 'host' and tags.precision = 'int8'")
    register = pd.read_csv(finished.root / "artifacts/campaigns/host/trials.csv")
    int8 = register[register["precision"] == "int8"]
    assert sorted(t.data.metrics["latency_s"] for t in trials) == pytest.approx(
        sorted(int8["latency_s"])
    )
    assert not any("energy_j" in trial.data.metrics for trial in trials)


def test_a_trial_leads_to_its_file_training_result_and_report(finished):
    client, query = client_of(finished), "tags.model = 'dw_conv_32' and tags.precision = 'int8'"
    trials, (result,) = runs(client, "trials", query), runs(client, "results", query)
    tags = trials[0].data.tags
    artifact, training, report = (
        client.get_run(tags[f"{kind}_run"]) for kind in ("artifact", "training", "report")
    )
    assert all(each.info.run_id in tags["mlflow.note.content"] for each in (artifact, report))
    file = folder_of(artifact) / "dw_conv_32.int8.tflite"
    assert sha256_file(file) == tags["sha256"] == result.data.tags["sha256"]
    assert (folder_of(report) / "report.html").exists()
    assert len({run.data.metrics["macs"] for run in (*trials, result, artifact)}) == 1
    geometric_s = np.exp(np.mean(np.log([trial.data.metrics["latency_s"] for trial in trials])))
    assert result.data.metrics["latency_us"] == pytest.approx(1e6 * geometric_s)
    assert "energy_uj" not in result.data.metrics

    version = client.get_model_version_by_alias("dw_conv_32", "current")
    assert version.source == f"runs:/{training.info.run_id}/model"
    files = list((folder_of(training) / "model").iterdir())
    hashes = {name: value for name, value in version.tags.items() if name.startswith("sha256")}
    assert hashes == {f"sha256.{path.name}": sha256_file(path) for path in files}
    endings = {path.name.partition(".")[2] for path in files}
    assert endings == {"weights.h5", "fp32.tflite", "int8.tflite"}
    assert [each.dataset.name for each in training.inputs.dataset_inputs] == ["cifar10 (stand-in)"]
    times = json.loads((finished.root / "artifacts/training_times.json").read_text())
    duration_s = times[training.data.tags["opjoule.key"]]["duration_s"]
    assert training.info.end_time - training.info.start_time == round(1000 * duration_s)
    ours = client.search_experiments(filter_string="name LIKE 'opjoule %'")
    assert all(experiment.tags["mlflow.note.content"] for experiment in ours)


def test_no_search_for_measurements_finds_an_estimate(finished):
    client = client_of(finished)
    estimates = runs(client, "estimates")
    assert len(estimates) == 6 * 3 and all(
        run.info.run_name.startswith("estimated ") for run in estimates
    )
    for query in (
        "metrics.latency_us > 0",
        "metrics.latency_s > 0",
        "metrics.energy_uj > 0",
        "metrics.gross_energy_uj > 0",
        "tags.rig LIKE '%'",
        "tags.board LIKE '%'",
    ):
        assert not runs(client, "estimates", query)
    query = (
        "tags.model = 'dw_conv_32' and tags.precision = 'int8' and tags.estimated_for = 'esp32s3'"
    )
    (run,) = runs(client, "estimates", query)
    table = pd.read_csv(finished.root / "reports/estimates.csv", index_col=[0, 1, 2])
    energy_j = table.loc[("dw_conv_32", "int8", "esp32s3"), "gross_energy_j"]
    assert run.data.metrics["estimated_gross_energy_uj"] == pytest.approx(1e6 * energy_j)


def test_the_ui_sends_no_usage_reports_and_the_manuals_download_works_from_elsewhere(
    study, tmp_path
):
    port = free_port()
    for name in ("MLFLOW_DISABLE_TELEMETRY", "DO_NOT_TRACK"):
        study.env.pop(name, None)
    with serving(study, f"opjoule track --ui --port {port}", port) as server:
        assert b"MLFLOW_DISABLE_TELEMETRY=true" in Path(f"/proc/{server.pid}/environ").read_bytes()
        reply = requests.post(f"http://127.0.0.1:{port}/ajax-api/3.0/mlflow/ui-telemetry", json={})
        assert reply.json() == {"status": "disabled"}
        (program,) = documented("mlflow.md", "python")
        elsewhere = Checkout(tmp_path / "elsewhere")
        (elsewhere.root / "fetch.py").write_text(program.replace(":5000", f":{port}"))
        elsewhere.run("python fetch.py")
    name = "dw_conv_32.int8.tflite"
    (downloaded,) = elsewhere.root.rglob(name)
    assert downloaded.read_bytes() == (study.root / "artifacts/converted" / name).read_bytes()


def test_an_experiments_runs_are_marked_and_displace_nothing(study, track):
    track()
    client, before = client_of(study), study.tracked_runs()
    current = client.get_model_version_by_alias("dw_conv_32", "current")
    study.run("dvc exp run --temp --name seven -S seed=7")
    track()  # which also finds the experiment's campaign among the local ones
    added = set(study.tracked_runs()) - set(before)
    assert set(before) <= set(study.tracked_runs())
    assert {f"opjoule {kind}" for kind in ("models", "results", "reports")} <= {
        experiment for experiment, _, _ in added
    }
    assert all(name.endswith(" (experiment seven)") for _, name, _ in added)
    assert len(runs(client, "results", "tags.superseded = 'false'")) == 6
    assert len(runs(client, "results", "tags.dvc_experiment = 'seven'")) >= 3
    assert [each.run_id for each in client.search_model_versions("name = 'dw_conv_32'")] == [
        current.run_id
    ]

    shown = json.loads(study.run("dvc metrics diff HEAD seven --all --json"))
    variant = shown["reports/estimates/metrics.json"]
    assert variant["dw_conv.standin_accuracy"]["new"] > 0.5
    assert variant["dw_conv.esp32s3_estimated_energy_uj"]["new"] > 0


def test_the_fits_hold_every_predictor_that_the_report_compares():
    report = Report.find(ROOT / "reports")
    condition = report.analysis["conditions"][0]
    wanted = {"lead": "true"} | {name: condition[name] for name in ("rig", "precision", "outcome")}
    errors = {
        run.tags["predictor"]: run.metrics.get("held_out_error")
        for run in report_runs(report)
        if wanted.items() <= run.tags.items()
    }
    compared = {name: own["error"] for name, own in condition["primary"]["held_out"].items()}
    assert "per_operator" in compared and compared.items() <= errors.items()


def test_a_changed_file_supersedes_its_runs_and_lost_files_return(study, finished, track, capsys):
    file = study.root / "artifacts/converted/dw_conv_32.int8.tflite"
    old = file.read_bytes()
    study.run("rm -r mlruns")
    track()
    assert study.tracked_runs() == finished.tracked_runs()  # of which it is a copy in another place
    client = client_of(study)
    assert str(study.root) in unquote(runs(client, "reports")[0].info.artifact_uri)
    assert (folder_of(runs(client, "reports")[0]) / "report.html").exists()
    head = study.run("git rev-parse HEAD~").strip()  # when the trials were measured
    assert {run.data.tags["mlflow.source.git.commit"] for run in runs(client, "trials")} == {head}

    file.unlink()
    file.write_bytes(old + b"retrained")
    track()
    superseded = "tags.superseded = 'true'"
    (artifact,) = runs(client, "artifacts", superseded)
    assert artifact.info.run_name == "dw_conv_32.int8 (superseded)"
    assert (folder_of(artifact) / file.name).read_bytes() == old
    links = [run.data.tags["artifact_run"] for run in runs(client, "trials", superseded)]
    assert links == [artifact.info.run_id] * 2
    capsys.readouterr()
    track()
    assert set(re.findall(r"(\d+) written", capsys.readouterr().err)) == {"0"}


def test_simulated_and_invalid_trials_stand_apart_with_every_field(study, track):
    study.run(
        "opjoule measure --rig sim-pi4 --set sim.fault=throttling --set 'sim.fault_trials=[2, 3]'"
    )
    track()
    client = client_of(study)
    assert (len(runs(client, "trials")), len(runs(client, "results"))) == (12, 6)
    assert all("energy_uj" in run.data.metrics for run in runs(client, "simulated results"))
    (folder,) = study.root.glob("measurements/local/sim-pi4-*")
    register = pd.read_csv(folder / "trials.csv")
    logged = runs(client, "simulated trials", "tags.role != 'sham'")
    assert len(logged) == len(register) > 12
    assert all(run.info.run_name.startswith("simulated ") for run in logged)
    assert sum(run.info.status == "FAILED" for run in logged) == len(register) - 12
    fields = {name for run in logged for name in run.data.tags | run.data.params | run.data.metrics}
    assert set(register.dropna(axis="columns", how="all")) <= fields


def test_a_training_under_way_is_one_run_that_grows(study, track):
    (history,) = study.root.glob(".work/training/dw_conv_32-*/history.json")
    whole = history.read_text()
    history.write_text(json.dumps(json.loads(whole)[:1]))
    study.run("rm -r mlflow.db artifacts/checkpoints/dw_conv")
    track()
    (run,) = runs(client_of(study), "models", "tags.family = 'dw_conv'")
    assert run.info.status == "RUNNING"

    history.write_text(whole)
    track()
    client = client_of(study)
    (again,) = runs(client, "models", "tags.family = 'dw_conv'")
    assert (again.info.run_id, again.info.status) == (run.info.run_id, "FINISHED")
    curve = client.get_metric_history(run.info.run_id, "standin_validation_accuracy")
    assert sorted(point.step for point in curve) == [1, 2]


def test_two_studies_on_a_teams_server_each_keep_their_own(study, tmp_path, monkeypatch, capsys):
    def track(checkout, uri):
        monkeypatch.chdir(checkout.root)
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
        return main(["track"]), capsys.readouterr().err

    port = free_port()
    address = f"http://127.0.0.1:{port}"
    study.env |= {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        nobody = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        status, said = track(study, nobody)
    assert status and "Check MLFLOW_TRACKING_URI" in said

    server = f"mlflow server --host 127.0.0.1 --port {port} --workers 1"
    store = f"--backend-store-uri sqlite:///{tmp_path}/team.db --artifacts-destination {tmp_path}"
    with serving(study, f"{server} {store}", port):
        study.set_params({"name": "ours"})
        assert track(study, address)[0] == 0
        study.run("cp -a . ../theirs")
        theirs = Checkout(tmp_path / "theirs", study.env)
        theirs.set_params({"name": "theirs"})
        file = "artifacts/converted/dw_conv_32.int8.tflite"
        theirs.run(f"rm {file}; echo other > {file}; echo >> reports/analysis.json")
        assert "registered as theirs." in track(theirs, address)[1]
        assert set(re.findall(r"(\d+) written", track(study, address)[1])) == {"0"}

        client, ours = MlflowClient(address), "tags.study = 'ours' and tags.superseded = 'false'"
        assert [len(runs(client, kind, ours)) for kind in ("trials", "results")] == [12, 6]
        (report,) = runs(client, "reports", ours)
        assert len(runs(client, "reports", "tags.superseded = 'false'")) == 2
        for checkout, name in ((study, "dw_conv_32"), (theirs, "theirs.dw_conv_32")):
            version = client.get_model_version_by_alias(name, "current")
            digest = sha256_file(checkout.root / file)
            assert version.tags["sha256.dw_conv_32.int8.tflite"] == digest
            assert len(client.list_artifacts(version.run_id, "model")) == 3
    assert (
        tmp_path / report.info.experiment_id / report.info.run_id / "artifacts/report.html"
    ).exists()


def test_two_at_once_write_each_run_once(study, finished, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    (study.root / "mlflow.db").unlink()
    own = Study(study.root)
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(track_everything, [own] * 2, [load_params(own)] * 2))
    assert study.tracked_runs() == finished.tracked_runs()
