import signal
from subprocess import CompletedProcess

import pytest

from opjoule.cli import main
from tests.bench.freezes import tiny_freeze


@pytest.fixture(autouse=True)
def outside_the_study(monkeypatch, tmp_path):
    """The checkout is a study, and `measure` would build on the campaigns of `make repro`."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def freeze(tmp_path_factory):
    """Four workloads: tiny_4 and tiny_8 at both precisions."""
    return tiny_freeze(tmp_path_factory.mktemp("freeze"))


@pytest.fixture
def command(capsys, monkeypatch):
    """The real command line in this process."""
    monkeypatch.setattr(signal, "signal", lambda *_: None)  # pytest keeps its own handlers

    def run(*args):
        status = main([str(arg) for arg in args])
        return CompletedProcess(args, status, *capsys.readouterr())

    return run
