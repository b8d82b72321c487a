"""What a network needs to know about a task, and the table of the built-in tasks."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Task:
    name: str
    title: str
    input_shape: tuple[int, ...]
    class_names: tuple[str, ...] = ()
    scored_by_stratum: bool = False

    @property
    def classes(self) -> int | None:
        """None where the network reconstructs its input."""
        return len(self.class_names) or None

    @property
    def output_shape(self) -> tuple[int, ...]:
        return (self.classes,) if self.classes else self.input_shape

    @property
    def trained_output_shapes(self) -> list[tuple[int, ...]]:
        """A model that was trained elsewhere may tell two classes apart by one score."""
        return [self.output_shape, (1,)] if self.classes == 2 else [self.output_shape]

    @property
    def metric(self) -> str:
        return "accuracy" if self.classes else "auc"

    @property
    def chance(self) -> float:
        return 1 / self.classes if self.classes else 0.5


KEYWORDS = ("yes", "no", "up", "down", "left", "right", "on", "off", "stop", "go")
_CIFAR10_CLASSES = "airplane automobile bird cat deer dog frog horse ship truck"

TASKS = {
    task.name: task
    for task in (
        Task("cifar10", "CIFAR-10", (32, 32, 3), tuple(_CIFAR10_CLASSES.split())),
        Task("speech_commands", "Speech Commands", (49, 10, 1), (*KEYWORDS, "silence", "unknown")),
        Task("vww", "COCO 2014", (96, 96, 3), ("no_person", "person"), scored_by_stratum=True),
        Task("toycar", "ToyCar", (640,)),
    )
}
