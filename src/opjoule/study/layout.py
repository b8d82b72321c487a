"""Where a study keeps its files, and which release it needs. dvc.yaml names the same paths."""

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
RELEASE = "opjoule.json"


class Release(NamedTuple):
    """What opjoule.json holds."""

    name: str  # the study's own, unless params.yaml gives one
    opjoule: str  # the version that it needs
    given: dict[str, str]  # a hash of each file that it was given, which tells an edited one


@dataclass(frozen=True)
class _Place:
    """A path in a study, as its attribute. A `lasting` one outlives `dvc exp run --temp`."""

    path: str
    lasting: bool = False

    def __get__(self, study: "Study", _: type) -> Path:
        return (study.home if self.lasting else study.root) / self.path


@dataclass(frozen=True)
class Study:
    root: Path

    params = _Place("params.yaml")
    work = _Place(".work", lasting=True)  # ignored by Git and DVC, so it outlives a killed stage
    artifacts = _Place("artifacts")
    watched = _Place("artifacts/watched")  # for each stage, hashes of what DVC cannot see
    acquired = _Place("artifacts/acquired.json")
    banks = _Place("artifacts/banks")
    checkpoints = _Place("artifacts/checkpoints")
    training_times = _Place("artifacts/training_times.json")
    converted = _Place("artifacts/converted")
    references = _Place("artifacts/references")
    freeze = _Place("artifacts/freeze")
    stage_campaigns = _Place("artifacts/campaigns")  # DVC's copy of each rig's latest
    local_campaigns = _Place("measurements/local", lasting=True)
    shared_campaigns = _Place("measurements/shared")
    reports = _Place("reports")
    simulated_reports = _Place("reports/simulated")
    published_reports = _Place("reports/published")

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
    def home(self) -> Path:
        """The root, or under `dvc exp run --temp` the lasting checkout that it was copied from."""
        origin = Path(os.environ.get("DVC_ROOT", self.root))
        return origin if self.root.is_relative_to(origin) else self.root

    def raw(self, task: str) -> Path:
        return self.root / "data" / task

    def splits(self, task: str) -> Path:
        return self.artifacts / "splits" / task

    def bank(self, task: str, scaling: str = "standardised") -> Path:
        suffix = "" if scaling == "standardised" else f".{scaling}"
        return self.banks / f"{task}{suffix}.npy"

    def weights(self, family: str, model: str) -> Path:
        return self.checkpoints / family / f"{model}.weights.h5"

    def training_record(self, family: str, model: str) -> Path:
        return self.checkpoints / family / f"{model}.json"

    def tflite(self, model: str, precision: str) -> Path:
        return self.converted / f"{model}.{precision}.tflite"

    def scores(self, model: str) -> Path:
        return self.converted / f"{model}.scores.json"

    def family_file(self, file: str) -> Path:
        """A stored params.yaml may name a family in the program, of which a study has no copy."""
        path = Path(os.path.normpath(self.root / file))
        if path.parent == self.root / SHIPPED_FAMILIES and not path.exists():
            homes = (self.root / "families" / path.name, PACKAGE / "models/families" / path.name)
            return next(filter(Path.exists, homes), path)
        return path

    def import_folders(self, family_file: Path) -> list[Path]:
        """Where a family's helpers may lie."""
        return [family_file.parent, self.root, self.root / "src"]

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


def _numbers(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", version)[:3]]


@cache  # once, however often a command reads params.yaml
def _advise_upgrade(cause: str) -> None:
    logging.getLogger(__name__).warning(f"this study {cause}. Run `opjoule upgrade`.")
