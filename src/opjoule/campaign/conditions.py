"""What a campaign measures: a condition is one .tflite file with its inputs."""

import math
from collections.abc import Callable, Mapping, Sequence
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
from opjoule.records.freeze import RUNTIMES, Freeze, artifact_name
from opjoule.records.identity import shapes_cell

_ANOTHER = "Make the freeze again, or ask for another copy."


@dataclass(frozen=True)
class Condition:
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
    def shapes(self) -> str:
        return shapes_cell(self.profile.key())

    @property
    def bank_key(self) -> str:
        """Equal for conditions whose converted examples are the same."""
        ports = [(p.shape, p.dtype, p.scale, p.zero_point) for p in self.profile.inputs]
        return repr((self.bank_sha256, ports))

    def check_unchanged(self) -> None:
        if not self.path.is_file() or sha256_file(self.path) != self.sha256:
            raise OpjouleError(
                f"{self.path} has changed since the campaign began. Put it back and run the same "
                "command to resume; finished trials are kept."
            )


def frozen_conditions(freeze: Freeze, precisions: Sequence[str]) -> list[Condition]:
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

    conditions = []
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
        conditions.append(
            Condition(
                **artifact.model_dump(exclude={"inputs"}),
                sha256=hashes[artifact.file],
                bank_sha256=hashes[artifact.bank],
                profile=profile,
                inputs=partial(list, [bank.reshape(-1, *port.shape)]),
                references={key: load(name) for key, name in references.items() if name in hashes},
            )
        )
    return conditions


def calibration_conditions(folder: Path, precisions: Sequence[str], seed: int) -> list[Condition]:
    """The cost predictor's graphs, written to `folder`."""
    return [
        unfrozen_condition(graph.model, graph.family, "calibration", profile_file(graph.path), seed)
        for graph in write_calibration_graphs(folder)
        if graph.precision in precisions
    ]


def unfrozen_condition(
    model: str,
    family: str,
    role: str,
    profile: Profile,
    seed: int,
    bank: tuple[str, Sequence[Array]] | None = None,
) -> Condition:
    """A file outside any freeze. `bank` is a hash and its examples; without it they are seeded."""
    return Condition(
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
