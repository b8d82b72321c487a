import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings

ROOT = Path(__file__).parent.parent

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

# Tests run two at a time, so a thread pool in each would only get in the way.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def missing():
    """Call with what is absent: the test skips, or fails where OPJOULE_NO_SKIPS is set."""
    return pytest.fail if os.environ.get("OPJOULE_NO_SKIPS") else pytest.skip


@pytest.fixture(scope="session")
def reference_data(missing):
    folder = os.environ.get("OPJOULE_REFERENCE_DATA")
    if not folder or not Path(folder).is_dir():
        missing("OPJOULE_REFERENCE_DATA does not name the folder of third-party data")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def opjoule():
    """Run the real command line in its own process. No outcome may be a traceback."""

    def run(*args, cwd=None, env=None, timeout=300):
        done = subprocess.run(
            [sys.executable, "-m", "opjoule", *map(str, args)],
            cwd=cwd,
            env={**os.environ, "PYTHONPATH": str(ROOT / "src"), **(env or {})},
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture(scope="session", autouse=True)
def _own_rig_locks(tmp_path_factory):
    """Tests that run side by side must not find each other's rig busy."""
    os.environ["OPJOULE_LOCK_DIR"] = str(tmp_path_factory.mktemp("locks"))


@pytest.fixture(scope="session")
def tflm_binding(missing):
    if not find_spec("tflite_micro"):
        missing("tflite-micro has no wheel for this machine")


def pytest_collection_modifyitems(items):
    """The longest files start first, so that no process is left alone with one at the end.

    The first makes the study that the others in tests/study share, so they come a little later.
    """
    order = ["study/test_repro.py", "tests/models/", "test_examples.py", "tests/study/"]
    items.sort(key=lambda item: next((n for n, o in enumerate(order) if o in item.nodeid), 9))
