"""The runs that a store already holds, and which of ours each one is."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import RunInfo, ViewType

from opjoule.study.mlflow.experiments import ARTIFACTS, MODELS
from opjoule.study.mlflow.run import Run

KEY, NAME = "opjoule.key", "mlflow.runName"
SUPERSEDED = " (superseded)"  # at the end of a name
_PAGE_RUNS = 250  # MLflow builds an object for each value in a page, and sorts again for each page


@dataclass(frozen=True)
class Stored:
    info: RunInfo | None = None  # None until it is created
    tags: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    params: frozenset[str] = frozenset()
    has_data: bool = False

    @property
    def name(self) -> str:
        return self.tags.get(NAME, "").removesuffix(SUPERSEDED)

    @property
    def run_id(self) -> str:
        return str(self.info.run_id) if self.info else ""

    @property
    def status(self) -> str:
        return str(self.info.status) if self.info else ""

    @property
    def removed(self) -> bool:
        return self.info is not None and self.info.lifecycle_stage != "active"


def stored_runs(client: MlflowClient, experiment_id: str) -> dict[str, Stored]:
    """By key, and deleted ones too, so that a run which someone removed in the UI stays removed.

    Two clones that write to one server at once can both create a run. The spare is deleted here.
    """
    copies = defaultdict(list)
    for run in all_pages(client.search_runs, [experiment_id], "", ViewType.ALL, _PAGE_RUNS):
        if KEY in (tags := run.data.tags):
            params, has_data = frozenset(run.data.params), bool(run.inputs.dataset_inputs)
            copies[tags[KEY]].append(Stored(run.info, tags, run.data.metrics, params, has_data))
    kept = {}
    for key, own in copies.items():
        kept[key], *spares = sorted(own, key=_preference)
        for spare in spares:
            if not spare.removed:
                client.delete_tag(spare.run_id, KEY)
                client.delete_run(spare.run_id)
    return kept


def all_pages(search: Callable[..., Any], *arguments: Any) -> Iterator[Any]:
    token = None
    while True:
        yield from (page := search(*arguments, page_token=token))
        if not (token := page.token):
            return


def _preference(run: Stored) -> tuple[bool, bool, int, str]:
    """A whole one, and the fullest, as someone may have annotated it. All clones pick alike."""
    return run.removed, run.status == "RUNNING", -sum(map(len, run.tags.values())), run.run_id


def rekeyed(stored: dict[str, Stored], runs: Sequence[Run]) -> dict[str, Stored]:
    """Trainings and files keep their runs when an upgrade gives them new keys."""
    spare = stored.keys() - {run.key for run in runs}
    stored = dict(stored)
    new = [run for run in runs if run.key not in stored and run.experiment in (MODELS, ARTIFACTS)]
    for run in new:
        if former := next((key for key in sorted(spare) if _is_same(stored[key], run)), None):
            spare.remove(former)
            stored[run.key] = stored.pop(former)
    return stored


def _is_same(stored: Stored, run: Run) -> bool:
    if stored.name != run.name:
        return False
    if "sha256" in stored.tags:
        return stored.tags["sha256"] == run.tags.get("sha256")
    # A training that was logged without its hash. Only the same one ends on the very same losses.
    return bool(run.curves) and all(stored.metrics.get(k) == c[-1] for k, c in run.curves.items())
