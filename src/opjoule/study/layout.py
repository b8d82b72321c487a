"""Where a study keeps its files. dvc.yaml names the same paths."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from opjoule.common.errors import OpjouleError

PACKAGE = Path(__file__).parents[1]  # the source that is running, which may not be a study's


@dataclass(frozen=True)
class Study:
    root: Path

    @classmethod
    def find(cls) -> Self | None:
        """The study that holds the working directory, if there is one."""
        for folder in (Path.cwd(), *Path.cwd().parents):
            if (folder / "params.yaml").is_file() and (folder / "src/opjoule").is_dir():
                return cls(folder)
        return None

    @classmethod
    def require(cls) -> Self:
        if study := cls.find():
            return study
        raise OpjouleError(
            f"{Path.cwd()} is not inside a study. Go to one, or start one with `opjoule init DIR`."
        )

    @property
    def home(self) -> Path:
        """The root, or under `dvc exp run --temp` the lasting checkout that it was copied from."""
        origin = Path(os.environ.get("DVC_ROOT", self.root))
        return origin if self.root.is_relative_to(origin) else self.root

    @property
    def params(self) -> Path:
        return self.root / "params.yaml"

    @property
    def package(self) -> Path:
        """The study's own copy of the source, which its stages run."""
        return self.root / "src/opjoule"

    @property
    def work(self) -> Path:
        """Ignored by Git and DVC, so what is here outlives an interrupted stage."""
        return self.home / ".work"

    @property
    def artifacts(self) -> Path:
        return self.root / "artifacts"

    @property
    def reports(self) -> Path:
        return self.root / "reports"

    @property
    def simulated_reports(self) -> Path:
        return self.reports / "simulated"

    @property
    def published_reports(self) -> Path:
        return self.reports / "published"

    @property
    def acquired(self) -> Path:
        return self.artifacts / "acquired.json"

    def raw(self, task: str) -> Path:
        return self.root / "data" / task

    def splits(self, task: str) -> Path:
        return self.artifacts / "splits" / task

    @property
    def banks(self) -> Path:
        return self.artifacts / "banks"

    def bank(self, task: str, scaling: str = "standardised") -> Path:
        return self.banks / (
            f"{task}.npy" if scaling == "standardised" else f"{task}.{scaling}.npy"
        )

    @property
    def watched(self) -> Path:
        """The hash of each family's file."""
        return self.artifacts / "watched"

    @property
    def training_times(self) -> Path:
        return self.artifacts / "training_times.json"

    @property
    def checkpoints(self) -> Path:
        return self.artifacts / "checkpoints"

    def weights(self, family: str, model: str) -> Path:
        return self.checkpoints / family / f"{model}.weights.h5"

    def training_record(self, family: str, model: str) -> Path:
        return self.checkpoints / family / f"{model}.json"

    @property
    def converted(self) -> Path:
        return self.artifacts / "converted"

    def tflite(self, model: str, precision: str) -> Path:
        return self.converted / f"{model}.{precision}.tflite"

    def scores(self, model: str) -> Path:
        return self.converted / f"{model}.scores.json"

    @property
    def references(self) -> Path:
        return self.artifacts / "references"

    @property
    def freeze(self) -> Path:
        return self.artifacts / "freeze"

    @property
    def stage_campaigns(self) -> Path:
        """DVC's copy of the latest campaign on each rig that the pipeline measures."""
        return self.artifacts / "campaigns"

    @property
    def local_campaigns(self) -> Path:
        return self.home / "measurements/local"

    @property
    def shared_campaigns(self) -> Path:
        return self.root / "measurements/shared"
