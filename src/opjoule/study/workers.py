"""Jobs in worker processes, where a crash in native code names its job and spares the others."""

import gc
import os
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from queue import SimpleQueue
from typing import Any, TypeVar

from opjoule.common.errors import OpjouleError
from opjoule.common.progress import Progress
from opjoule.common.worker import Worker, WorkerDied

Result = TypeVar("Result")

# Importing TensorFlow and tracing make millions of objects, and Python's default is 700.
_OBJECTS_PER_COLLECTION = 100_000


class _Jobs:
    """What lives in a worker's process."""

    def __init__(self) -> None:
        # The converter needs TensorFlow's graphs, whichever backend the user's keras.json prefers.
        os.environ["KERAS_BACKEND"] = "tensorflow"
        gc.set_threshold(_OBJECTS_PER_COLLECTION)

    def run(self, job: Callable[[], Result]) -> Result:
        result = job()
        if not gc.get_freeze_count():
            gc.freeze()  # what the first job imported lives for good, and need not be scanned
        return result


def attempt_jobs(
    jobs: Mapping[str, Callable[[], Result]], workers: int, report: Callable[[int], None]
) -> tuple[dict[str, Result], dict[str, str]]:
    """Each job's result, or why it has none. Jobs must pickle, and start in the order given.

    `report` is told every second how many have ended.
    """
    crew = [Worker(_Jobs, core=None, timeout_s=threading.TIMEOUT_MAX) for _ in range(workers)]
    idle: SimpleQueue[Worker] = SimpleQueue()
    for worker in crew:
        idle.put(worker)
    results: dict[str, Result] = {}
    failures: dict[str, str] = {}

    def run(name: str) -> None:
        worker = idle.get()
        try:
            results[name] = worker.call("run", jobs[name])
        except (OpjouleError, OSError) as error:
            failures[name] = str(error)
        except WorkerDied as error:
            failures[name] = f"its process {error}"
        finally:
            idle.put(worker)

    threads = ThreadPoolExecutor(workers)
    try:
        futures = [threads.submit(run, name) for name in jobs]
        while wait(futures, timeout=1).not_done:
            report(len(results) + len(failures))
        for future in futures:
            future.result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for worker in crew:
            worker.close()
    return results, failures


def counting(label: str, jobs: Mapping[str, Any]) -> Callable[[int], None]:
    """A `report` that shows how many of the jobs have ended."""
    progress = Progress(label, len(jobs))
    return lambda ended: progress.advance(steps=ended - progress.done)


def refuse_failures(label: str, failures: Mapping[str, str]) -> None:
    if failures:
        causes = "".join(f"\n  {name}: {cause}" for name, cause in sorted(failures.items()))
        raise OpjouleError(f"{label} failed. Finished models are kept for the next run.{causes}")
