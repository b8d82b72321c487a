import os
import subprocess

import pytest
from filelock import FileLock

from tests.study.studies import SMALL, Checkout


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A small study after one `dvc repro`, made once for all test processes. Do not change it."""
    shared = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        shared = shared.parent
    with FileLock(shared / "study.lock"):
        study = Checkout(shared / "finished study")
        if not (study.root / "params.yaml").exists():
            study.run("opjoule init .")
            study.set_params(SMALL)
            study.leave_out_published()
            study.run("dvc repro; git add --all; git commit -m First")
    assert (study.root / "artifacts/tracked.json").exists(), "the first run failed in another test"
    return study


@pytest.fixture
def study(finished, tmp_path):
    """A copy of the finished study, to change."""
    subprocess.run(["cp", "-a", finished.root, tmp_path / "my study"], check=True)
    return Checkout(tmp_path / "my study")
