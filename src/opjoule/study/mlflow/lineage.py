"""How runs stand to each other: what each one links to, and which have been superseded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from opjoule.records.freeze import artifact_name
from opjoule.study.mlflow.run import COMMIT, NOTE, Run, texts
from opjoule.study.mlflow.stored import KEY, NAME, SUPERSEDED, Stored

# The tag `artifact_run` holds a run's id, and so on. The description shows them as links.
_LINKS = {"artifact": "its .tflite file", "training": "its training", "report": "its report"}
_OURS = "Lineage: "  # starts our paragraph of a description. The others are the user's.


@dataclass
class Lineage:
    files: Mapping[str, str] = field(default_factory=dict)  # the current hash of each artifact
    commit: Mapping[str, str] = field(default_factory=dict)  # tags for a run that knows of none
    _runs: dict[tuple[str, str], dict[str, str]] = field(default_factory=dict)
    _experiment_ids: dict[str, str] = field(default_factory=dict)  # by run id

    def add(self, experiment: str, key: str, run: Stored) -> None:
        """Make a stored run one that later runs can link to."""
        if run.info and not run.removed:
            onward = {name: run.tags[name] for name in run.tags.keys() & {"training_run"}}
            self._runs[experiment, key] = onward | {"": run.info.run_id}
            self._experiment_ids[run.info.run_id] = run.info.experiment_id

    def tags(self, run: Run, stored: Stored) -> dict[str, str]:
        """All that one of our runs should have. Links and a commit that it has already stay."""
        tags = {NAME: run.name} | stored.tags | run.tags | {KEY: run.key}
        if COMMIT not in tags:
            tags |= self.commit
        for kind, target in run.links.items():
            found = self._runs.get(target, {})
            tags |= {name or f"{kind}_run": run_id for name, run_id in found.items()}
        if note := self._note(run, tags):
            tags[NOTE] = note
        return tags | _marks(tags, self._file_is_replaced(tags))

    def leftovers(
        self, stored: Mapping[str, Stored], runs: Sequence[Run]
    ) -> dict[str, dict[str, str]]:
        """By key, the tags that mark the stored runs which the files no longer describe.

        A trial stays valid for as long as its file does, wherever its campaign has gone.
        """
        names = {run.name for run in runs}
        marks = {}
        for key in stored.keys() - {run.key for run in runs}:
            tags = stored[key].tags
            replaced = "campaign" not in tags and (
                stored[key].name in names or (bool(runs) and "report" in tags)
            )
            if replaced or self._file_is_replaced(tags):
                marks[key] = _marks(tags, True)
            elif "campaign" in tags and "sha256" in tags:
                marks[key] = _marks(tags, False)
        return marks

    def _file_is_replaced(self, tags: Mapping[str, str]) -> bool:
        if not tags.keys() >= {"model", "precision", "sha256"} or tags.get("role") == "user":
            return False
        current = self.files.get(artifact_name(tags["model"], tags["precision"]))
        return current not in (None, tags["sha256"])

    def _note(self, run: Run, tags: Mapping[str, str]) -> str:
        links = []
        for kind, label in _LINKS.items():
            if (run_id := tags.get(f"{kind}_run", "")) in self._experiment_ids:
                page = f"#/experiments/{self._experiment_ids[run_id]}/runs/{run_id}"
                links.append(f"[{label}]({page}{'' if kind == 'training' else '/artifacts'})")
        paragraphs = (tags.get(NOTE) or run.note).split("\n\n")
        kept = [each for each in paragraphs if each and not _is_ours(each)]
        return "\n\n".join([*kept, _OURS + ", ".join(links)] if links else kept)


def _is_ours(paragraph: str) -> bool:
    return paragraph.startswith(_OURS) and paragraph.endswith(")") and "\n" not in paragraph


def _marks(tags: Mapping[str, str], superseded: bool) -> dict[str, str]:
    name = tags[NAME].removesuffix(SUPERSEDED)
    return texts({"superseded": superseded, NAME: name + SUPERSEDED * superseded})
