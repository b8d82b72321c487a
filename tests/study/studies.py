"""A small study, driven through real Git and DVC as a user would."""

import json
import os
import re
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

from ruamel.yaml import YAML

from opjoule.common.files import sha256_file
from tests.conftest import ROOT

FAMILIES = "families"
SMALL = {
    "tasks": ["cifar10"],
    "families": {
        "std_conv": {"task": "cifar10", "file": f"{FAMILIES}/std_conv.py", "widths": [12, 16]},
        "dw_conv": {"task": "cifar10", "file": f"{FAMILIES}/dw_conv.py", "widths": [32]},
    },
    "workers": 1,
    "convert.calibration_examples": 30,
    "measure": ["host"],
    "calibration_graphs": False,
    "scales.demo.rigs.host": {"repetitions": 2, "window_s": 0.01},
    "scales.demo.rigs.sim-pi4": {"repetitions": 2},
}
ONE_MODEL = SMALL | {"families": {"std_conv": SMALL["families"]["std_conv"] | {"widths": [12]}}}


def environment():
    """Read anew each time, since a fixture gives every test process its own rig lock."""
    return {
        **{k: v for k, v in os.environ.items() if not k.startswith(("MLFLOW_", "AWS_", "DVC_"))},
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(ROOT / "src"),
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "AWS_EC2_METADATA_DISABLED": "true",
        "GIT_CONFIG_GLOBAL": os.devnull,
        **{f"GIT_{role}_NAME": "Tests" for role in ("AUTHOR", "COMMITTER")},
        **{f"GIT_{role}_EMAIL": "tests@example.org" for role in ("AUTHOR", "COMMITTER")},
    }


class Checkout:
    def __init__(self, root, env=None):
        self.root, self.env = Path(root), environment() | (env or {})
        self.root.mkdir(parents=True, exist_ok=True)

    def start(self, script, **options):
        command = ["bash", "-ec", script]
        return subprocess.Popen(command, cwd=self.root, env=self.env, text=True, **options)

    def run(self, script, fails=False):
        """All that the script printed."""
        process = self.start(script, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        output, _ = process.communicate(timeout=900)
        assert "Traceback" not in output, output
        assert bool(process.returncode) == fails, output
        return output

    def set_params(self, changes):
        yaml = YAML()
        params = yaml.load(self.root / "params.yaml")
        for key, value in changes.items():
            *parents, last = key.split(".")
            section = params
            for parent in parents:
                section = section[parent]
            section[last] = value
        yaml.dump(params, self.root / "params.yaml")

    def leave_out_published(self):
        """That stage reads nothing of a study, and takes longer than the rest of a small one."""
        yaml = YAML()
        pipeline = yaml.load(self.root / "dvc.yaml")
        del pipeline["stages"]["published"]
        for stage in pipeline["stages"].values():
            if "deps" in stage:
                stage["deps"] = [dep for dep in stage["deps"] if "reports/published" not in dep]
        yaml.dump(pipeline, self.root / "dvc.yaml")

    def stale_stages(self):
        self.run("dvc repro check")
        return json.loads(self.run("dvc status --json")).keys() - {"check"}

    def hashes(self, *patterns):
        paths = [p for pattern in patterns for p in self.root.glob(pattern) if p.is_file()]
        assert paths, patterns
        return {path.relative_to(self.root).as_posix(): sha256_file(path) for path in paths}

    def tracked_runs(self):
        """Each MLflow run's experiment, name and key, from the store that `mlflow ui` opens."""
        query = """
            SELECT experiments.name, runs.name, tags.value FROM runs
            JOIN experiments USING (experiment_id) JOIN tags USING (run_uuid)
            WHERE tags.key = 'opjoule.key'"""
        with closing(sqlite3.connect(self.root / "mlflow.db")) as database:
            return sorted(database.execute(query))


def stages_run(output):
    """Less `check`, which always runs."""
    return [name for name in re.findall(r"Running stage '(.*)'", output) if name != "check"]


def documented(page, language):
    """The page's code blocks in that language."""
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def wait_for(condition, timeout_s=300):
    deadline_s = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline_s, "the wait timed out"
        time.sleep(0.02)


def kill_when(study, command, condition):
    process = study.start(command, start_new_session=True, stdout=subprocess.DEVNULL)
    try:
        wait_for(lambda: condition() or process.poll() is not None)
        assert process.poll() is None, "it ended before it could be killed"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_bytes(text.replace(old, new, 1).encode())
