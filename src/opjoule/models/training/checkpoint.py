"""The folder of one training, which can be read while it runs and without TensorFlow."""

from dataclasses import dataclass
from pathlib import Path

from opjoule.common.files import json_bytes, read_json, write_folder, write_json

Epoch = dict[str, float]


@dataclass(frozen=True)
class Training:
    """Writing the history commits an epoch, so a kill at any moment leaves a state to resume."""

    folder: Path

    @property
    def weights(self) -> Path:
        """The best epoch's weights, which appear only once the training has finished."""
        return self.folder / "best.weights.h5"

    @property
    def history_file(self) -> Path:
        return self.folder / "history.json"

    @property
    def history(self) -> list[Epoch]:
        return read_json(self.history_file) if self.history_file.exists() else []

    def state(self, epoch: int) -> Path:
        """Weights and optimiser after `epoch`, counted from 1."""
        return self.folder / f"epoch-{epoch}.weights.h5"

    def commit(self, epoch: Epoch) -> None:
        history = [*self.history, epoch]
        write_json(self.history_file, history)
        self.drop_states(keep={len(history), best_epoch(history)})

    def adopt(self, history: list[Epoch], weights: bytes) -> None:
        """Take in a training that was finished elsewhere."""
        files = {self.history_file.name: json_bytes(history), self.weights.name: weights}
        write_folder(self.folder, files)

    def drop_states(self, keep: set[int]) -> None:
        for path in set(self.folder.glob("epoch-*")) - {self.state(epoch) for epoch in keep}:
            path.unlink()


def best_epoch(history: list[Epoch]) -> int:
    """The highest validation accuracy, then the lowest validation loss. Counted from 1."""
    ranks = [(-e.get("validation_accuracy", 0), e["validation_loss"]) for e in history]
    return ranks.index(min(ranks)) + 1
