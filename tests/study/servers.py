"""Real servers on the loopback address, for as long as a test needs them."""

import os
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress

from tests.study.studies import wait_for


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def serving(checkout, command, port=None):
    """Yields the process, once it listens on `port`. Its children end with it."""
    silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = checkout.start(f"exec {command}", start_new_session=True, **silent)
    try:
        wait_for(lambda: port is None or listening(port) or process.poll() is not None)
        assert process.poll() is None, f"`{command}` ended with status {process.returncode}"
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
