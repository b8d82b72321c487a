"""What a campaign measures: a workload is one .tflite file with its inputs."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

import numpy as np

from opjoule.bench.inputs import Array, convert_inputs
from opjoule.campaign.banks import read_arrays, seeded_bank
from opjoule.common.errors import OpjouleError
from opjoule.common.files import sha256_file, sha256_json
from opjoule.graph.calibration import write_calibration_graphs
from opjoule.graph.profile import Profile, profile_file
from opjoule.records.campaign import Campaign, row_name
from opjoule.records.freeze import RUNTIMES, Freeze, artifact_name
from opjoule.records.identity import file_digest, shapes_cell

# Operators that do more or less work by the values that they are given.
_VALUE_DEPENDENT = {
    *("IF", "WHILE", "STABLEHLO_WHILE", "STABLEHLO_CASE", "STABLEHLO_SORT", "WHERE", "UNIQUE"),
    *("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5", "TOPK_V2", "HASHTABLE_FIND"),
}
_ANOTHER = "Make the freeze again, or ask for another copy."


@dataclass(frozen=True)
class Workload:
    """Its fields and `shapes` are the columns of models.csv, but for its profile and arrays."""

    model: str
    family: str
    architecture: str
    task: str
    role: str
    precision: str
    standin: bool
    sha256: str
    bank_sha256: str
    profile: Profile
    inputs: Callable[[], Sequence[Array]]  # for each input tensor, its converted examples
    references: Mapping[str, Array] = field(default_factory=dict)  # outputs, by runtime
    replicate_of: str | None = None
    # Of a layer that is measured alone: its model's name, its step and name there, and its inputs.
    layer_of: str | None = None
    layer_step: int | None = None
    layer_name: str | None = None
    layer_inputs: int | None = None

    @property
    def name(self) -> str:
        return artifact_name(self.model, self.precision)

    @property
    def path(self) -> Path:
        return self.profile.path

    @property
    def digest(self) -> str:
        return file_digest(self.sha256, self.bank_sha256)

    @property
    def shapes(self) -> str:
        return shapes_cell(self.profile.key())

    @property
    def bank_key(self) -> str:
        """Equal for workloads whose converted examples are the same."""
        ports = [(p.shape, p.dtype, p.scale, p.zero_point) for p in self.profile.inputs]
        return repr((self.bank_sha256, ports))

    @property
    def work_varies(self) -> bool:
        """Whether one example may cost more than another. Hybrid kernels skip rows of zeros."""
        profile = self.profile
        unseen = profile.uncounted_ops or not profile.shapes_certain
        return bool(
            profile.operator_names & _VALUE_DEPENDENT or unseen or profile.precision == "hybrid"
        )

    def check_unchanged(self) -> None:
        if not self.path.is_file() or sha256_file(self.path) != self.sha256:
            raise OpjouleError(
                f"{self.path} has changed since the campaign began. Put it back and run the same "
                "command to resume; finished trials are kept."
            )


def unchanged(campaign: Campaign, workloads: Sequence[Workload]) -> set[str]:
    """The names of those that the campaign holds with the same file, inputs and known shapes."""
    files, shapes = campaign.manifest.files, {}
    with suppress(OpjouleError):  # a damaged table is written anew
        rows = campaign.models.dropna(subset="shapes").to_dict("records")
        shapes = {row_name(row): row["shapes"] for row in rows}
    same = [each for each in workloads if files.get(each.name) == each.digest]
    return {each.name for each in same if shapes.get(each.name, each.shapes) == each.shapes}


def frozen_workloads(freeze: Freeze, precisions: Sequence[str]) -> list[Workload]:
    """Banks and references are prepared here, once, so that no later change can reach a trial."""
    freeze.verify()
    hashes = freeze.manifest.sha256

    @cache
    def load(name: str) -> Array:
        array = np.array(read_arrays(freeze.folder / name).get("arr_0", []))
        if array.dtype.kind not in "biuf" or not (array.ndim and array.size):
            raise OpjouleError(f"{freeze.folder / name} holds no rows of numbers. {_ANOTHER}")
        return array

    @cache  # models of one task mostly share their input's quantisation
    def converted(bank: str, dtype: str, scale: float | None, zero_point: int | None) -> Array:
        return convert_inputs(load(bank), dtype, scale, zero_point)

    workloads = []
    for artifact in freeze.manifest.artifacts:
        if artifact.precision not in precisions:
            continue
        profile = profile_file(freeze.folder / artifact.file)
        sizes = [math.prod(port.shape) for port in profile.inputs]
        if sizes != [load(artifact.bank)[0].size]:
            raise OpjouleError(
                f"The examples in {artifact.bank} do not suit {profile.path}. {_ANOTHER}"
            )
        port = profile.inputs[0]
        bank = converted(artifact.bank, port.dtype, port.scale, port.zero_point)
        references = {runtime: artifact.reference(runtime) for runtime in RUNTIMES}
        workloads.append(
            Workload(
                **artifact.model_dump(exclude={"inputs"}),
                sha256=hashes[artifact.file],
                bank_sha256=hashes[artifact.bank],
                profile=profile,
                inputs=partial(list, [bank.reshape(-1, *port.shape)]),
                references={key: load(name) for key, name in references.items() if name in hashes},
            )
        )
    return workloads


def calibration_workloads(folder: Path, precisions: Sequence[str], seed: int) -> list[Workload]:
    """The cost predictor's graphs, written to `folder`."""
    return [
        file_workload(graph.model, graph.family, "calibration", profile_file(graph.path), seed)
        for graph in write_calibration_graphs(folder)
        if graph.precision in precisions
    ]


def file_workload(
    model: str,
    family: str,
    role: str,
    profile: Profile,
    seed: int,
    bank: tuple[str, Sequence[Array]] | None = None,
) -> Workload:
    """A file outside any freeze. `bank` is a hash and its examples; without it they are seeded."""
    return Workload(
        model=model,
        family=family,
        architecture=family,
        task=role,
        role=role,
        precision=profile.precision,
        standin=False,
        sha256=sha256_file(profile.path),
        bank_sha256=bank[0] if bank else sha256_json(["seeded", seed, profile.inputs]),
        profile=profile,
        inputs=(lambda: bank[1]) if bank else partial(seeded_bank, profile.inputs, seed),
    )
