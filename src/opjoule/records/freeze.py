"""The freeze: one self-contained folder that fixes, by hash, all that a campaign measures."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from opjoule.common.errors import OpjouleError
from opjoule.common.files import sha256_file, sha256_json, write_json
from opjoule.common.settings import Settings
from opjoule.records.migrate import FORMAT_VERSION, freeze_format, read_manifest
from opjoule.records.untrusted import InnerPath, PlainName, refuse_links

MANIFEST = "manifest.json"
PREDICTORS = "predictors.csv"

Precision = Literal["fp32", "int8", "fp16", "hybrid", "int16", "uint8", "int4"]
PRECISIONS: tuple[Precision, ...] = ("fp32", "int8")  # the paper's
RUNTIMES: tuple[Literal["litert", "tflm"], ...] = ("litert", "tflm")
# Replicated families carry the primary fit; anchors and the control check it out of sample.
Role = Literal["replicated", "anchor", "control"]


def artifact_name(model: str, precision: str) -> str:
    """How a freeze's files, a campaign's schedule and MLflow name a model at one precision."""
    return f"{model}.{precision}"


class Artifact(Settings):
    """One .tflite file. Its paths are relative to the freeze."""

    model: PlainName
    family: str
    architecture: str  # shared by families that build one design for different tasks
    task: PlainName
    role: Role
    precision: PlainName
    standin: bool  # its weights were trained on stand-in data
    # How its bank is scaled: a model that was trained elsewhere may expect raw pixels.
    inputs: Literal["standardised", "raw", "unit", "signed"] = "standardised"
    replicate_of: str | None = None  # the model that it repeats with another training seed

    @property
    def name(self) -> str:
        return artifact_name(self.model, self.precision)

    @property
    def file(self) -> str:
        return f"models/{self.name}.tflite"

    @property
    def bank(self) -> str:
        """Float32 inputs in measuring order, one example to a row of the first axis."""
        scaling = "" if self.inputs == "standardised" else f".{self.inputs}"
        return f"banks/{self.task}{scaling}.npy"

    def reference(self, runtime: Literal["litert", "tflm"]) -> str:
        """Raw outputs over the bank. Only INT8 has them for tflm, and only where it installs."""
        return f"references/{self.name}.{runtime}.npy"


class Pair(Settings):
    """A prespecified comparison of two INT8 models of one task."""

    task: str
    standard: str
    depthwise: str
    mac_difference: float  # |a - b| over their mean
    primary: bool  # the closest pair of its task


class Manifest(Settings):
    format_version: int = FORMAT_VERSION
    artifacts: list[Artifact]
    pairs: list[Pair]
    analysis: dict[str, Any]
    validity: dict[str, Any]
    waivers: dict[str, str]  # model -> why it is frozen despite its quality
    sha256: dict[InnerPath, str]  # every other file of the freeze


@dataclass(frozen=True)
class Freeze:
    folder: Path
    manifest: Manifest

    @property
    def id(self) -> str:
        """From the stored text, so that it stays the same when later formats add defaults."""
        return sha256_json(read_manifest(self.folder / MANIFEST))[:16]

    def verify(self) -> None:
        refuse_links(self.folder)
        if unhashed := [name for name in self._files_in_use() if name not in self.manifest.sha256]:
            raise OpjouleError(
                f"{self.folder / MANIFEST} has no hash for {unhashed[0]}, so that file cannot be "
                "trusted. Restore the freeze with `dvc checkout --force freeze`, or get it again."
            )
        for name, digest in self.manifest.sha256.items():
            path = self.folder / name
            if not path.is_file() or sha256_file(path) != digest:
                fault = "has changed since" if path.is_file() else "is missing from"
                raise OpjouleError(
                    f"{path} {fault} the freeze. Restore it with `dvc checkout --force freeze` "
                    f"or `dvc pull --force freeze`.{linked_edit_advice(path)}"
                )

    def _files_in_use(self) -> list[str]:
        artifacts = self.manifest.artifacts
        optional = [PREDICTORS]
        optional += [each.reference(runtime) for each in artifacts for runtime in RUNTIMES]
        needed = [name for each in artifacts for name in (each.file, each.bank)]
        return needed + [name for name in optional if (self.folder / name).exists()]


def linked_edit_advice(path: Path) -> str:
    """An edit in place, which root can make, also changes the copy that DVC would restore."""
    if path.is_file() and path.is_symlink():
        link, command = "link", f"rm {shlex.quote(str(path.resolve()))}"
    elif path.is_file() and path.stat().st_nlink > 1:
        link, command = "hard link", f"find .dvc/cache -samefile {shlex.quote(str(path))} -delete"
    else:
        return ""
    return (
        f" The edit also reached DVC's cache through a {link}, so first run `{command}`. With no "
        "remote to pull from, `dvc repro` then makes the file again."
    )


def seal_freeze(folder: Path, **contents: Any) -> Freeze:
    """Hash every file in `folder` and write the manifest, with `contents` as its other fields."""
    files = sorted(p for p in folder.rglob("*") if p.is_file() and p != folder / MANIFEST)
    hashes = {path.relative_to(folder).as_posix(): sha256_file(path) for path in files}
    manifest = Manifest(sha256=hashes, **contents)
    artifacts = [each.model_dump(exclude_defaults=True) for each in manifest.artifacts]
    manifest = manifest.model_copy(update={"format_version": freeze_format(artifacts)})
    write_json(folder / MANIFEST, manifest.model_dump(mode="json") | {"artifacts": artifacts})
    return Freeze(folder, manifest)


def open_freeze(folder: str | os.PathLike[str]) -> Freeze:
    """Read a freeze, and refuse it if a file differs from its manifest or lies outside it."""
    folder = Path(folder)
    path = folder / MANIFEST
    if not path.is_file():
        raise OpjouleError(
            f"There is no freeze in {folder}. Make one with `dvc repro freeze`, or fetch one "
            "with `dvc pull freeze`."
        )
    refuse_links(folder)  # before the manifest is read, which may be one
    freeze = Freeze(folder, Manifest.parse(read_manifest(path), str(path)))
    freeze.verify()
    return freeze
