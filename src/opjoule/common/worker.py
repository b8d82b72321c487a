"""An object that lives in a process of its own, so that its crash or hang spares the campaign."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from opjoule.common.errors import OpjouleError

_START_S = 300.0
# Ctrl-C is for the campaign, which then ends the worker. So the worker has a group of its own.
_OWN_GROUP: dict[str, Any] = {"process_group": 0}
if sys.platform == "win32":
    _OWN_GROUP = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}

Cores = int | set[int] | None


class WorkerDied(Exception):
    """Its text says how, with the last thing that the process printed."""


class Worker:
    """Calls methods of `build()`, which must pickle. The first call after a death starts anew.

    Only `OpjouleError` and `OSError` come back as themselves; any other exception is a death.
    """

    def __init__(self, build: Callable[[], object], core: Cores, timeout_s: float) -> None:
        self._build, self._core, self._timeout_s = build, core, timeout_s
        self._process: subprocess.Popen[bytes] | None = None

    def call(self, method: str, *args: Any) -> Any:
        try:
            if self._process is None:
                self._start()
            return self._exchange((method, args), self._timeout_s)
        except KeyboardInterrupt:
            self.close()
            raise

    def close(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            with suppress(OSError), self._printed, process:
                pass  # leaving closes the pipes and waits

    def _start(self) -> None:
        self._printed = tempfile.TemporaryFile()  # noqa: SIM115 - it lasts as long as the process
        search = [str(Path(each).absolute()) for each in sys.path]  # where a user's classes lie
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._printed,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(search), "OPENBLAS_NUM_THREADS": "1"},
            **_OWN_GROUP,
        )
        try:
            self._exchange((self._build, self._core), _START_S)
        except WorkerDied as death:  # before any model was loaded, so none is to blame
            raise OpjouleError(
                f"A worker process {death}, while starting. Check opjoule's installation and the "
                "free memory, and run the same command again."
            ) from None
        except (OpjouleError, OSError):
            self.close()
            raise

    def _exchange(self, request: object, timeout_s: float) -> Any:
        process = self._process
        assert process and process.stdin and process.stdout
        overdue = threading.Event()

        def give_up() -> None:
            overdue.set()
            process.kill()

        watchdog = threading.Timer(timeout_s, give_up)
        watchdog.daemon = True
        watchdog.start()
        try:
            pickle.dump(request, process.stdin, pickle.HIGHEST_PROTOCOL)
            process.stdin.flush()
            reply = pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):  # Windows has no BrokenPipeError
            cause = self._cause_of_death(process.wait())
            silence = f"gave no answer in {timeout_s:g} s"
            raise WorkerDied(silence if overdue.is_set() else cause) from None
        finally:
            watchdog.cancel()
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _cause_of_death(self, status: int) -> str:
        self._printed.seek(0)
        lines = self._printed.read().decode(errors="replace").strip().splitlines()
        last_words = "".join(f": {line}" for line in lines[-1:] if not line.startswith("INFO:"))
        self.close()
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return f"died ({how}){last_words}"


def _pin(core: Cores) -> None:
    if core is None:
        return
    if not hasattr(os, "sched_setaffinity"):
        raise OpjouleError(
            "Only Linux can keep a process on one core. Clear the settings `inference_core` and "
            "`logger_core`, as in `--set inference_core=null`."
        )
    os.sched_setaffinity(0, {core} if isinstance(core, int) else core)


def _serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must stay out of the replies
    build, core = pickle.load(sys.stdin.buffer)
    requests: SimpleQueue[tuple[str, tuple[Any, ...]]] = SimpleQueue()

    def listen() -> None:
        # In a thread, so that a killed campaign takes this process along even in mid-window.
        try:
            while True:
                requests.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(1)

    def answer(reply: object) -> None:
        pickle.dump(reply, replies, pickle.HIGHEST_PROTOCOL)
        replies.flush()

    try:
        _pin(core)
        served = build()
    except (OpjouleError, OSError) as error:
        return answer(error)
    answer(None)
    threading.Thread(target=listen, daemon=True).start()
    while True:
        method, args = requests.get()
        try:
            answer(getattr(served, method)(*args))
        except (OpjouleError, OSError) as error:
            answer(error)


if __name__ == "__main__":
    try:
        _serve()
    except Exception as error:  # leave at once: the listener would block a tidy exit
        print(f"{type(error).__name__}: {' '.join(str(error).split())}", file=sys.stderr)
        os._exit(1)
