import os
import shutil
import subprocess
import sys

import pytest
from ruamel.yaml import YAML

from tests.conftest import ROOT

EXAMPLES = ROOT / "examples"
WORKFLOW = EXAMPLES / "model-budget.yml"
pytestmark = pytest.mark.slow


def test_actionlint_accepts_the_workflow(missing):
    actionlint = shutil.which("actionlint") or missing("no actionlint on PATH")
    done = subprocess.run([actionlint, WORKFLOW], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_the_workflow_fails_a_dearer_model(tmp_path):
    job = YAML().load(WORKFLOW)["jobs"]["budget"]
    model, summary = tmp_path / job["env"]["MODEL"], tmp_path / "summary.md"
    model.parent.mkdir()
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for name in ("small", "standard"):
        shutil.copy(EXAMPLES / f"keywords/{name}.tflite", model)
        for command in (["init"], ["add", "."], ["commit", "-m", name]):
            subprocess.run([*git, *command], cwd=tmp_path, check=True, capture_output=True)
    env = os.environ | job["env"] | {"RUNNER_TEMP": tmp_path, "GITHUB_STEP_SUMMARY": summary}
    env["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), env["PATH"]])  # noqa: PTH120
    done = subprocess.run(["bash", "-ec", job["steps"][-1]["run"]], cwd=tmp_path, env=env)
    assert done.returncode == 3 and summary.read_text().startswith("**FAILED: keywords takes +")


def test_the_search_takes_the_most_accurate_model_within_its_budget(tmp_path):
    from mlflow import MlflowClient

    store = f"sqlite:///{tmp_path}/search.db"
    env = os.environ | {"MLFLOW_TRACKING_URI": store}
    command = [sys.executable, EXAMPLES / "search.py"]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    client = MlflowClient(store)
    runs = client.search_runs([client.get_experiment_by_name("search").experiment_id])
    metrics = {run.info.run_name: run.data.metrics for run in runs}
    trained = {name: m["float_validation_accuracy"] for name, m in metrics.items() if len(m) == 3}
    assert len(metrics) == 4 and 1 < len(trained) < 4
    assert set(trained) == {name for name, m in metrics.items() if m["estimated_latency_s"] <= 5e-3}
    assert f"Take {max(trained, key=trained.get)}:" in done.stdout and max(trained.values()) > 0.9
