"""The base install on a Raspberry Pi 4's processor, emulated. The timings mean nothing."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from opjoule.records.campaign import open_campaign
from tests.conftest import ROOT

pytestmark = pytest.mark.slow


def test_the_base_install_measures_a_freeze_made_on_another_processor(freeze, tmp_path, missing):
    root = Path(os.environ.get("OPJOULE_AARCH64_ROOT", "")).resolve()
    if not (root / "wheels").is_dir() or not shutil.which("qemu-aarch64"):
        missing("needs qemu-user, and OPJOULE_AARCH64_ROOT to name .ci/install-aarch64's folder")
    installed = {path.name for path in (root / "wheels").iterdir()}
    assert "ai_edge_litert" in installed and not installed & {"tensorflow", "dvc", "mlflow"}

    # Python takes this script for its own executable, so that the worker is emulated too.
    python, arm = tmp_path / "python", shlex.quote(str(root))
    emulate = f'qemu-aarch64 -cpu cortex-a72 -L {arm} -0 "$0" {arm}/usr/bin/python3 -S "$@"'
    python.write_text(f"#!/bin/sh\nexec {emulate}\n")
    python.chmod(0o755)
    paths = {"PYTHONHOME": str(root / "usr"), "PYTHONPATH": f"{ROOT / 'src'}:{root / 'wheels'}"}
    done = subprocess.run(
        [
            *(python, "-m", "opjoule", "measure", "--rig", "host", "--no-calibration"),
            *("--freeze", freeze.folder, "--out", "out", "--repetitions", "1", "--window", "0.01"),
        ],
        cwd=tmp_path,
        env=os.environ | paths,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    campaign = open_campaign(tmp_path / "out")
    assert campaign.manifest.hardware["architecture"] == "aarch64"
    assert list(campaign.trials.status) == ["ok"] * 4  # so its outputs met the references
    assert set(campaign.trials.delegate) == {"xnnpack"}
