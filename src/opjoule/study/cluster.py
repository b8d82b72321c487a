"""Training on a dask cluster. It fills .work/ as a local run would, so no stage knows of it."""

import logging
import shutil
import tempfile
from functools import partial
from pathlib import Path

from distributed import Client, KilledWorker, Worker, WorkerPlugin, as_completed, get_worker

from opjoule.common.errors import OpjouleError
from opjoule.common.files import write_bytes
from opjoule.models.training.checkpoint import Epoch, Training
from opjoule.models.training.recipe import Recipe
from opjoule.study.corpus import Member
from opjoule.study.keys import TRAINING_SPLITS, training_code, training_data
from opjoule.study.layout import Study
from opjoule.study.syntax import program_imports
from opjoule.study.train import train_job, unfinished
from opjoule.study.workers import attempt_jobs, refuse_failures

logger = logging.getLogger(__name__)

WORKER_TIMEOUT_S = 120


class SplitsOnDisk(WorkerPlugin):
    """Puts a task's fitting and validation data on every worker, also on one that joins later."""

    def __init__(self, splits: Path) -> None:
        self.name = f"opjoule-{training_data(splits)[:16]}"
        paths = [path for name in TRAINING_SPLITS for path in (splits / name).iterdir()]
        paths.append(splits / "normalisation.json")
        self.files = {path.relative_to(splits).as_posix(): path.read_bytes() for path in paths}

    def setup(self, worker: Worker) -> None:
        while self.files:  # leaves none of it in the worker's memory
            name, content = self.files.popitem()
            write_bytes(Path(worker.local_directory, self.name, name), content)

    def teardown(self, worker: Worker) -> None:
        shutil.rmtree(Path(worker.local_directory, self.name))


def train_on_cluster(study: Study, trainings: dict[Member, Training], address: str) -> None:
    pending = unfinished(study, trainings)
    with _connect(address) as client:
        data = {}
        try:
            for task in {member.recipe.task for member in pending}:
                plugin = SplitsOnDisk(study.splits(task))
                try:
                    client.register_plugin(plugin)
                except (ImportError, OSError) as error:
                    raise OpjouleError(
                        f"The cluster could not take the data of {task} ({error}). The scheduler "
                        "and every worker need opjoule installed, and room for its splits."
                    ) from error
                data[task] = plugin.name
            failures = _gather(client, pending, data)
        finally:
            if client.status == "running":
                for name in data.values():
                    client.unregister_worker_plugin(name)
    refuse_failures("Training", failures)


def _connect(address: str) -> Client:
    try:
        client = Client(address)
    except (OSError, ValueError) as error:
        raise OpjouleError(
            f"No dask scheduler answers at {address} ({error}). Start one with `dask scheduler`, "
            "or leave out the address to train on this machine."
        ) from error
    try:
        client.wait_for_workers(1, WORKER_TIMEOUT_S)
    except TimeoutError as error:
        client.close()
        raise OpjouleError(
            f"The scheduler has had no worker for {WORKER_TIMEOUT_S} s. Start one with "
            f"`dask worker {address} --nthreads 1`."
        ) from error
    return client


def _gather(
    client: Client, pending: dict[Member, Training], data: dict[str, str]
) -> dict[str, str]:
    """Keep each model as it arrives, and say why the others did not.

    Dask hands a lost worker's models to another, but gives up on one that has seen a few such
    losses, even if it was only waiting its turn. Those go round again while others succeed.
    """
    code = _code()
    futures = {
        client.submit(_train_remotely, m.recipe, data[m.task], code, pure=False): m for m in pending
    }
    failures, lost = {}, {}
    for count, future in enumerate(as_completed(futures), start=1):
        member = futures[future]
        try:
            history, weights = future.result()
        except OpjouleError as error:
            failures[member.name] = str(error)
        except Exception as error:  # dask has many kinds for a scheduler that has gone
            failures[member.name] = f"the cluster did not return it ({error!r})"
            if isinstance(error, KilledWorker):
                lost[member] = pending[member]
        else:
            pending[member].adopt(history, weights)
            logger.info(f"Trained {member.name} ({count}/{len(futures)})")
    if lost and len(failures) < len(pending):
        for member in lost:
            del failures[member.name]
        failures |= _gather(client, lost, data)
    return failures


def _code() -> list[str]:
    """What a worker must have installed. A recipe carries the rest."""
    return [training_code(), program_imports("models/blocks.py").digest]


def _train_remotely(recipe: Recipe, data: str, code: list[str]) -> tuple[list[Epoch], bytes]:
    worker = get_worker()
    if _code() != code:
        raise OpjouleError(
            f"the worker at {worker.address} has other training code or library versions. "
            "Install the same opjoule[study,cluster] there, and restart it."
        )
    with tempfile.TemporaryDirectory(dir=worker.local_directory) as folder:
        training = Training(Path(folder))
        job = partial(train_job, recipe, Path(worker.local_directory, data), training)
        _, failures = attempt_jobs({recipe.name: job}, workers=1, report=lambda _: None)
        if failures:
            raise OpjouleError(failures[recipe.name])
        return training.history, training.weights.read_bytes()
