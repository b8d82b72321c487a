"""Each task's source and sizes. The defaults give the study's counts on the official releases."""

from typing import Any

from pydantic import ConfigDict, TypeAdapter, model_validator

from opjoule.common.settings import Settings
from opjoule.datasets import arrays, cifar10, images, sounds, speech_commands, toycar, vww
from opjoule.datasets.formats import Format, TaskSettings

FORMATS: dict[str, Format] = {
    file.TASK.name: file.FORMAT for file in (cifar10, speech_commands, vww, toycar)
}
# By the `format` that params.yaml gives a task of the user's own.
OWN_FORMATS = {"images": images.FORMAT, "audio": sounds.FORMAT, "arrays": arrays.FORMAT}


class DataSettings(Settings):
    """An attribute for each built-in task, and for each of the user's own."""

    model_config = ConfigDict(extra="allow")

    @model_validator(mode="before")
    @classmethod
    def _each_by_its_format(cls, entries: Any) -> Any:
        if not isinstance(entries, dict):
            return entries
        parsed = {task: built_in.settings.model_validate({}) for task, built_in in FORMATS.items()}
        for task, entry in entries.items():
            if isinstance(entry, str | list):  # `cifar10: official` is short for its `source`
                entry = {"source": entry}
            settings = _format(task, entry).settings
            # Under its name, so that a fault is reported there.
            parsed |= TypeAdapter(dict[str, settings]).validate_python({task: entry})  # type: ignore[valid-type]
        return parsed

    @property
    def tasks(self) -> list[str]:
        return [task for task, _ in self]

    def of(self, task: str) -> Any:
        """The task's `TaskSettings`, of the class that its format names."""
        return dict(self)[task]

    def format_of(self, task: str) -> Format:
        return _format(task, self.of(task))


def _format(task: str, entry: Any) -> Format:
    named = dict(entry).get("format") if isinstance(entry, dict | TaskSettings) else None
    if found := FORMATS.get(task) or OWN_FORMATS.get(str(named)):
        return found
    raise ValueError(
        f"{task}: no such setting. The built-in tasks are {', '.join(FORMATS)}, and a task of your "
        f"own needs a `format`: {', '.join(OWN_FORMATS)}"
    )
