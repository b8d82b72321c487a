"""Where a study keeps its files. dvc.yaml names the same paths."""

import logging
import os
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

from opjoule import __version__
from opjoule.common.errors import OpjouleError
from opjoule.common.files import read_json

PACKAGE = Path(__file__).parents[1]  # the program that is running
SOURCE = "src/opjoule"  # the program in its own repository, and in a study of 0.1 or 0.2
SHIPPED_FAMILIES = f"{SOURCE}/models/families"
FAMILIES = "families"
RELEASE = "opjoule.json"


class Release(NamedTuple):
    """What opjoule.json holds."""

    name: str  # the study's own, unless params.yaml gives one
    opjoule: str  # the version that it needs
    given: dict[
        str, str
    ]  # a hash of each file that this version gave it, which tells an edited one


@dataclass(frozen=True)
class Study:
    root: Path

    @classmethod
    def find(cls) -> Self | None:
        """The study that holds the working directory, if there is one."""
        for folder in (Path.cwd(), *Path.cwd().parents):
            marked = any((folder / name).exists() for name in (RELEASE, SOURCE, "stage.sh"))
            if marked and (folder / "params.yaml").is_file():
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
    def release(self) -> Release | None:
        """None in opjoule's own repository, and in a study of 0.1 or 0.2."""
        path = self.root / RELEASE
        if not path.exists():
            return None
        try:
            stored = read_json(path)
            if _numbers(needed := stored["opjoule"]) > _numbers(__version__):
                raise OpjouleError(
                    f"The study needs opjoule {needed}, and this is {__version__}. Upgrade opjoule."
                )
            return Release(stored["name"], needed, dict(stored["given"]))
        except (ValueError, LookupError, TypeError) as error:
            raise OpjouleError(f"{path} is damaged ({error!r}). Restore it from Git.") from error

    @property
    def holds_old_program(self) -> bool:
        return (self.root / SOURCE / "pipeline/init.py").exists()

    def check_release(self) -> None:
        """Refuse a study that needs a newer opjoule, and warn of one whose pipeline is older."""
        release = self.release
        if self.holds_old_program:
            _advise_upgrade("holds its own copy of an older opjoule, which `dvc repro` runs")
        elif release and _numbers(release.opjoule)[:2] < _numbers(__version__)[:2]:
            _advise_upgrade(f"has the pipeline of opjoule {release.opjoule}")

    @property
    def home(self) -> Path:
        """The root, or under `dvc exp run --temp` the lasting checkout that it was copied from."""
        origin = Path(os.environ.get("DVC_ROOT", self.root))
        return origin if self.root.is_relative_to(origin) else self.root

    @property
    def params(self) -> Path:
        return self.root / "params.yaml"

    def family_file(self, file: str) -> Path:
        """A stored params.yaml may name a family in the program, of which a study has no copy."""
        path = Path(os.path.normpath(self.root / file))
        if path.parent == self.root / SHIPPED_FAMILIES and not path.exists():
            homes = (self.root / FAMILIES / path.name, PACKAGE / "models/families" / path.name)
            return next(filter(Path.exists, homes), path)
        return path

    def import_folders(self, family_file: Path) -> list[Path]:
        """Where a family's helpers may lie."""
        return [family_file.parent, self.root, self.root / "src"]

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
        """For each stage, a file that changes with whatever it depends on and DVC cannot see."""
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


def _numbers(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", version)[:3]]


@cache  # once, however often a command reads params.yaml
def _advise_upgrade(cause: str) -> None:
    logging.getLogger(__name__).warning(f"this study {cause}. Run `opjoule upgrade`.")
