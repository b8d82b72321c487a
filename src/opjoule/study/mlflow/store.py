"""Bringing a store's runs into line with the study's.

A run is found again by its study and its key, and only what it lacks is written, so a second call
writes nothing and an interrupted one is completed. Runs that the study has replaced stay, marked.
"""

import json
import multiprocessing
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname

from mlflow import MlflowClient
from mlflow.entities import (
    Dataset,
    DatasetInput,
    InputTag,
    Metric,
    Param,
    RunInfo,
    RunTag,
    ViewType,
)

from opjoule.common.files import sha256_file, sha256_json
from opjoule.common.progress import Progress
from opjoule.records.freeze import artifact_name
from opjoule.study.mlflow.runs import ARTIFACTS, COMMIT, EXPERIMENTS, MODELS, NOTE, Run, texts

KEY, STUDY, VARIANT = "opjoule.key", "study", "dvc_experiment"
_NAME, _FILES = "mlflow.runName", "opjoule.files"  # the second is a hash of the files sent
_SUPERSEDED = " (superseded)"  # at the end of a name
# The tag `artifact_run` holds a run's id, and so on. The description shows them as links.
_LINKS = {"artifact": "its .tflite file", "training": "its training", "report": "its report"}
_LINEAGE = "Lineage: "  # starts our paragraph of a description. The others are the user's.
_PAGE_RUNS = 250  # MLflow builds an object for each value in a page
_RUNS_PER_WRITER = 80  # fewer do not pay for its process
_MOST_WRITERS = 3  # SQLite takes one write at a time


@dataclass(frozen=True)
class Stored:
    """A run as the store holds it."""

    info: RunInfo | None = None  # None until it is created
    tags: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)

    @property
    def removed(self) -> bool:
        return self.info is not None and self.info.lifecycle_stage != "active"


@dataclass
class Store:
    uri: str
    study: str
    mlruns: Path | None = None
    """Where the study's own store keeps files. A shared store chooses for itself."""
    variant: str | None = None
    """The name of the DVC experiment that is writing, whose runs displace nothing."""
    commit: Mapping[str, str] = field(default_factory=dict)  # tags for a run that knows of none
    workers: int = 1

    def __post_init__(self) -> None:
        self.client = MlflowClient(self.uri)
        self.runs: dict[str, dict[str, Stored]] = defaultdict(dict)  # by experiment and key
        self._hashes: dict[str, str] = {}  # of each artifact's current file

    def update(self, experiment: str, runs: Sequence[Run]) -> int:
        """Write the runs that are new or have changed, mark the superseded, and count them all."""
        if experiment == ARTIFACTS:
            self._hashes = {run.name: run.tags["sha256"] for run in runs}
        if not (experiment_id := self.experiment_id(experiment, create=bool(runs))):
            return 0
        stored = self.runs[experiment] = self._stored(experiment_id)
        if experiment in (MODELS, ARTIFACTS):
            _follow_new_keys(stored, runs)
        if self.variant:
            runs = list(self._of_the_variant(stored, runs))
        else:
            runs = [
                run for run in runs if not _stays_a_variants(run, stored.get(run.key, Stored()))
            ]
            runs += self._left_behind(experiment, stored, runs)
        pairs = ((run, stored.get(run.key, Stored())) for run in runs)
        tagged = ((replace(run, tags=self._tags(run, old)), old) for run, old in pairs)
        due = [(run, old) for run, old in tagged if not old.removed and _differs(run, old)]
        progress = Progress(f"MLflow, {experiment}", len(due))
        for (run, _), info in zip(due, self._write_all(experiment_id, due), strict=True):
            stored[run.key] = Stored(info, run.tags)
            progress.advance()
        return len(due)

    def experiment_id(self, experiment: str, create: bool) -> str | None:
        name, about = f"opjoule {experiment}", EXPERIMENTS[experiment]
        found = self.client.get_experiment_by_name(name)
        if not create and (found is None or found.lifecycle_stage != "active"):
            return None
        if found is None:
            return self.client.create_experiment(name, self.location(experiment), {NOTE: about})
        if found.lifecycle_stage != "active":
            self.client.restore_experiment(found.experiment_id)
        if NOTE not in found.tags:
            self.client.set_experiment_tag(found.experiment_id, NOTE, about)
        return str(found.experiment_id)

    def location(self, experiment: str) -> str | None:
        folder = f"opjoule {experiment}".replace(" ", "-")
        return (self.mlruns / folder).as_uri() if self.mlruns else None

    def _stored(self, experiment_id: str) -> dict[str, Stored]:
        """By key, and deleted ones too, so that a run which was removed in the UI stays removed.

        A shared store's runs from before studies had names may be anyone's, until a key matches.
        Two clones that write at once can both create a run, and the spare is deleted here.
        """
        copies = defaultdict(list)
        for run in all_runs(self.client, experiment_id):
            tags = run.data.tags
            if KEY in tags and (self.mlruns or tags.get(STUDY, self.study) == self.study):
                copies[tags[KEY]].append(Stored(run.info, tags, run.data.metrics))
        kept = {}
        for key, own in copies.items():
            kept[key], *spares = sorted(own, key=_preference)
            for spare in spares:
                if spare.info and not spare.removed:
                    self.client.delete_tag(spare.info.run_id, KEY)
                    self.client.delete_run(spare.info.run_id)
        return kept

    def _of_the_variant(self, stored: Mapping[str, Stored], runs: Sequence[Run]) -> Iterator[Run]:
        """What it shares with the study is there already. Other figures get a run of their own."""
        for run in runs:
            old = stored.get(run.key)
            if not old or old.tags.get(VARIANT) == self.variant:
                yield run
            elif run.last_values.items() - old.metrics.items():
                yield replace(run, key=f"{run.key}@{self.variant}")

    def _left_behind(
        self, experiment: str, stored: Mapping[str, Stored], runs: Sequence[Run]
    ) -> Iterator[Run]:
        """The study's runs that its files no longer describe, and whether each is superseded.

        A trial stays valid for as long as its file does, wherever its campaign has gone.
        """
        names = {run.name for run in runs}
        for key in stored.keys() - {run.key for run in runs}:
            old = stored[key]
            if old.info and VARIANT not in old.tags and (self.mlruns or STUDY in old.tags):
                name = old.tags.get(_NAME, "").removesuffix(_SUPERSEDED)
                replaced = name in names or (bool(runs) and "report" in old.tags)
                replaced |= old.tags.get("superseded") == "true"
                marks = texts({"superseded": replaced and "campaign" not in old.tags})
                yield Run(experiment, key, name, marks, status=old.info.status)

    def _tags(self, run: Run, old: Stored) -> dict[str, str]:
        """All that the run should have. Links, a commit and the user's notes stay."""
        tags = old.tags | {"superseded": "false"} | run.tags | {KEY: run.key, STUDY: self.study}
        if COMMIT not in tags:
            tags |= self.commit
        if run.files:
            hashes = {name: sha256_file(path) for name, path in run.files.items()}
            tags[_FILES] = sha256_json(hashes)[:16]
        tags |= self._lineage(run, tags.get(NOTE, run.note))
        if self.variant:
            del tags["superseded"]  # so that a search for the study's current runs leaves it out
            return tags | {VARIANT: self.variant, _NAME: f"{run.name} (experiment {self.variant})"}
        name = tags.pop(_NAME, run.name).removesuffix(_SUPERSEDED)  # as the user may have set it
        if tags.pop(VARIANT, None):  # the experiment was applied
            name = run.name
        superseded = tags["superseded"] == "true" or self._file_is_replaced(tags)
        return tags | texts({"superseded": superseded, _NAME: name + _SUPERSEDED * superseded})

    def _file_is_replaced(self, tags: Mapping[str, str]) -> bool:
        if not tags.keys() >= {"model", "precision", "sha256"} or tags.get("role") == "user":
            return False
        current = self._hashes.get(artifact_name(tags["model"], tags["precision"]))
        return current not in (None, tags["sha256"])

    def _lineage(self, run: Run, note: str) -> dict[str, str]:
        """Tags that hold the linked runs' ids, and the description with a link to each."""
        linked = {kind: self.runs[name].get(key) for kind, (name, key) in run.links.items()}
        if artifact := linked.get("artifact"):
            trainings = {each.info.run_id: each for each in self.runs[MODELS].values() if each.info}
            linked["training"] = trainings.get(artifact.tags.get("training_run"))
        tags, links = {}, []
        for kind, label in _LINKS.items():
            if (other := linked.get(kind)) and other.info and not other.removed:
                tags[f"{kind}_run"] = other.info.run_id
                page = f"#/experiments/{other.info.experiment_id}/runs/{other.info.run_id}"
                links.append(f"[{label}]({page}{'' if kind == 'training' else '/artifacts'})")
        if links:
            kept = [each for each in note.split("\n\n") if each and not _is_lineage(each)]
            note = "\n\n".join([*kept, _LINEAGE + ", ".join(links)])
        return tags | ({NOTE: note} if note else {})

    def _write_all(self, experiment_id: str, due: list[tuple[Run, Stored]]) -> Iterator[RunInfo]:
        """MLflow spends its time in Python, so many runs are shared among processes."""
        workers = min(self.workers, _MOST_WRITERS, len(due) // _RUNS_PER_WRITER)
        if workers < 2 or not self.mlruns or sys.platform != "linux":
            yield from map(partial(_write, self.uri, experiment_id), due)
            return
        # Forked, since importing MLflow again would cost the gain. An SQLite connection must not
        # cross a fork, and MLflow keeps one for each URI, so the workers spell theirs differently.
        write = partial(_write, f"{self.uri}?timeout=20", experiment_id)
        with ProcessPoolExecutor(workers, multiprocessing.get_context("fork")) as pool:
            yield from pool.map(write, due, chunksize=8)


def all_pages(search: Callable[..., Any], *arguments: Any) -> Iterator[Any]:
    token = None
    while True:
        yield from (page := search(*arguments, page_token=token))
        if not (token := page.token):
            return


def all_runs(client: MlflowClient, experiment_id: str) -> Iterator[Any]:
    return all_pages(client.search_runs, [experiment_id], "", ViewType.ALL, _PAGE_RUNS)


def local_folder(artifact_uri: str) -> Path | None:
    """Where a run's files lie, unless a server keeps them."""
    address = urlparse(artifact_uri)
    return Path(url2pathname(address.path)) if address.scheme in ("file", "") else None


def _preference(run: Stored) -> tuple[bool, bool, int, str]:
    """A whole one, and the fullest, as someone may have annotated it. All clones pick alike."""
    assert run.info
    fullness = sum(map(len, run.tags.values()))
    return run.removed, run.info.status == "RUNNING", -fullness, run.info.run_id


def _follow_new_keys(stored: dict[str, Stored], runs: Sequence[Run]) -> None:
    """Trainings and files keep their runs when an upgrade gives them new keys."""

    def is_same(old: Stored, run: Run) -> bool:
        if old.tags.get(_NAME, "").removesuffix(_SUPERSEDED) != run.name:
            return False
        if "sha256" in old.tags:
            return old.tags["sha256"] == run.tags.get("sha256")
        # A training that was logged without its hash. Only the same one ends on the same losses.
        return bool(run.curves) and all(old.metrics.get(k) == c[-1] for k, c in run.curves.items())

    spare = stored.keys() - {run.key for run in runs}
    for run in (run for run in runs if run.key not in stored):
        if former := next((key for key in sorted(spare) if is_same(stored[key], run)), None):
            spare.remove(former)
            stored[run.key] = stored.pop(former)


def _stays_a_variants(run: Run, old: Stored) -> bool:
    """A variant leaves its campaign among the local ones. It is the study's once reported."""
    return VARIANT in old.tags and "campaign" in run.tags and "report" not in run.links


def _is_lineage(paragraph: str) -> bool:
    return paragraph.startswith(_LINEAGE) and paragraph.endswith(")") and "\n" not in paragraph


def _differs(run: Run, old: Stored) -> bool:
    if not old.info or old.info.status != run.status or old.tags != run.tags:
        return True
    return bool(run.last_values.items() - old.metrics.items()) or _lacks_files(run, old)


def _lacks_files(run: Run, old: Stored) -> bool:
    if not old.info or old.tags.get(_FILES) != run.tags.get(_FILES):
        return True
    folder = local_folder(old.info.artifact_uri) if run.files else None
    return folder is not None and not all((folder / name).is_file() for name in run.files)


def _write(uri: str, experiment_id: str, pair: tuple[Run, Stored]) -> RunInfo:
    """The hash of the files and the status come last, so a run that is cut short is still due."""
    client, (run, old) = MlflowClient(uri), pair
    tags = dict(run.tags.items() - old.tags.items())
    if not (info := old.info):
        first = {name: tags.pop(name) for name in tags.keys() - {_FILES}}
        info = client.create_run(experiment_id, run.start_ms, first, first[_NAME]).info
    for name in old.tags.keys() - run.tags.keys():
        client.delete_tag(info.run_id, name)
    for name, path in run.files.items() if _lacks_files(run, old) else ():
        if folder := local_folder(info.artifact_uri):
            (folder / name).unlink(missing_ok=True)  # it may be read-only, or a link to DVC's cache
        client.log_artifact(info.run_id, str(path), PurePosixPath(name).parent.name or None)
    if run.data:
        dataset = Dataset(*run.data[:2], "local", json.dumps({"uri": run.data[2]}))
        context = InputTag("mlflow.data.context", "training")
        client.log_inputs(info.run_id, [DatasetInput(dataset, [context])])
    now_ms, fresh = round(1000 * time.time()), dict(run.last_values.items() - old.metrics.items())
    metrics = [Metric(name, fresh[name], now_ms, 0) for name in run.metrics if name in fresh]
    metrics += [  # with a fixed timestamp, MLflow itself drops the epochs that it already has
        Metric(name, value, info.start_time, epoch)
        for name, curve in (run.curves.items() if fresh else ())
        for epoch, value in enumerate(curve, start=1)
    ]
    params = [] if old.metrics else [Param(*each) for each in run.params.items()]  # never change
    client.log_batch(info.run_id, metrics, params, [RunTag(*each) for each in tags.items()])
    if info.status != run.status:
        if run.duration_s is None:
            client.update_run(info.run_id, run.status)  # with no end, so no duration is shown
        else:
            end_ms = info.start_time + round(1000 * run.duration_s)
            client.set_terminated(info.run_id, run.status, end_ms)
    return info
