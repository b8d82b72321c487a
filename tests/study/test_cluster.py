"""Training through a real dask scheduler and two worker processes."""

import subprocess
from contextlib import ExitStack

import pytest

from tests.study.servers import free_port, serving
from tests.study.studies import Checkout, documented, wait_for

pytestmark = pytest.mark.slow

RESULTS = "artifacts/checkpoints/*/*"


def test_a_cluster_that_loses_a_worker_gives_a_local_runs_bytes(study, tmp_path):
    expected = study.hashes(RESULTS)
    study.run("rm -rf .work/training artifacts/checkpoints")
    port = free_port()
    study.env["SCHEDULER"] = address = f"tcp://127.0.0.1:{port}"
    private = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"
    machines = [Checkout(tmp_path / name) for name in ("doomed", "survivor")]
    worker = f"dask worker {address} {private} --nthreads 1 --no-nanny --local-directory ."

    with ExitStack() as servers:
        scheduler = f"dask scheduler {private} --port {port}"
        servers.enter_context(serving(Checkout(tmp_path), scheduler, port))
        doomed = servers.enter_context(serving(machines[0], worker))
        *training, _ = documented("team.md", "sh")[-1].splitlines()
        client = study.start("\n".join(training), stdout=subprocess.DEVNULL)
        servers.callback(client.kill)
        wait_for(lambda: any(machines[0].root.rglob("history.json")) or client.poll() is not None)
        servers.enter_context(serving(machines[1], worker))
        sent = {path.name for path in machines[0].root.glob("*/*/opjoule-*/*")}
        doomed.kill()
        assert client.wait(timeout=600) == 0

    assert sent == {"fit", "validation", "normalisation.json"}
    output = study.run("dvc repro --force --single-item train")
    assert "std_conv: 0 to train" in output
    assert "dw_conv: 0 to train" in output
    assert study.hashes(RESULTS) == expected


def test_an_unreachable_scheduler_is_named(study):
    address = f"tcp://127.0.0.1:{free_port()}"
    study.env["DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT"] = "1s"
    output = study.run(f"opjoule train --scheduler {address}", fails=True)
    assert f"No dask scheduler answers at {address}" in output
