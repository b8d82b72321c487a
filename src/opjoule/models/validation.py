"""What one artifact must pass before it is frozen. Runs in a worker."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from opjoule.bench.inputs import convert_inputs
from opjoule.bench.targets.litert import load_interpreter
from opjoule.bench.targets.tflm import tflm_outputs
from opjoule.common.errors import OpjouleError
from opjoule.common.files import replacing
from opjoule.datasets.tasks import Task
from opjoule.graph.profile import Profile, profile_file
from opjoule.records.freeze import Artifact

_INTEGER_PRECISIONS = ("int8", "int16")  # their inputs and outputs have that type too


@dataclass
class Validation:
    invocations: int = 0
    failures: int = 0
    nonfinite: int = 0  # invocations with a NaN or an infinity among their outputs
    saturated: int = 0  # examples that are clipped, with every input value at an end of its range
    problem: str = ""  # what stopped the artifact before its first invocation

    @property
    def fault(self) -> str:
        counts = {
            "failed": self.failures,
            "non-finite": self.nonfinite,
            "saturated": self.saturated,
        }
        return self.problem or ", ".join(f"{n} {kind}" for kind, n in counts.items() if n)


def validate_artifact(
    artifact: Artifact, task: Task, path: Path, bank_file: Path, out: Path, ours: bool = True
) -> Validation:
    """Invoke over the bank and save the outputs. A fault in format or metadata is raised.

    Only a file that the study converted is `ours`. Others may have inputs and outputs of any type.
    """
    profile = profile_file(path)
    require_shapes(profile, task)
    if ours:
        _require_types(profile, artifact.precision)
    inputs = _converted_bank(profile, bank_file)
    interpreter = load_interpreter(path)
    (source,), (sink,) = interpreter.get_input_details(), interpreter.get_output_details()

    result = Validation(saturated=_saturated(profile, np.load(bank_file), inputs))
    outputs = []
    for example in inputs:
        result.invocations += 1
        try:
            interpreter.set_tensor(source["index"], example[None])
            interpreter.invoke()
        except (RuntimeError, ValueError):
            result.failures += 1
            continue
        outputs.append(interpreter.get_tensor(sink["index"]))
        result.nonfinite += not np.isfinite(outputs[-1]).all()
    if not result.failures:
        np.save(out, np.stack(outputs))
    return result


def write_tflm_reference(path: Path, bank_file: Path, out: Path) -> None:
    with replacing(out) as scratch:
        np.save(scratch, tflm_outputs(path, _converted_bank(profile_file(path), bank_file)))


def require_shapes(profile: Profile, task: Task) -> None:
    for end, tensors, allowed in (
        ("input", profile.inputs, [task.input_shape]),
        ("output", profile.outputs, task.trained_output_shapes),
    ):
        found = [tuple(tensor.shape) for tensor in tensors]
        if found not in [[(1, *shape)] for shape in allowed]:
            shapes = " and ".join(map(str, found))
            raise OpjouleError(f"its {end} has the shape {shapes}, not {(1, *allowed[0])}")


def _require_types(profile: Profile, precision: str) -> None:
    integer = precision in _INTEGER_PRECISIONS
    dtype = precision if integer else "float32"
    for end, (tensor,) in (("input", profile.inputs), ("output", profile.outputs)):
        if tensor.dtype != dtype:
            raise OpjouleError(f"its {end} is {tensor.dtype}, not one {dtype}")
        if integer and not (tensor.scale or 0) > 0:
            raise OpjouleError(f"its {end} has no quantisation scale")
    if integer and (floats := [t for t in profile.tensor_types if "float" in t]):
        raise OpjouleError(f"it computes in {', '.join(floats)}, so it is not full-integer")


def _converted_bank(profile: Profile, bank_file: Path) -> np.ndarray:
    """The bank in the input's type, checked to stand for the same values."""
    (source,) = profile.inputs
    bank = np.load(bank_file)
    if not np.isfinite(bank).all():
        raise OpjouleError(f"its bank, {bank_file.name}, holds values that are not finite")
    inputs = convert_inputs(bank, np.dtype(source.dtype), source.scale, source.zero_point)
    if source.scale and np.issubdtype(inputs.dtype, np.integer):
        limits = np.iinfo(inputs.dtype)
        steps = np.clip(bank / source.scale + source.zero_point, limits.min, limits.max)
        if (error_steps := np.abs(inputs - steps).max()) > 0.51:  # float32 blurs INT16's steps
            raise OpjouleError(f"input conversion is {error_steps:.2f} steps off, over half a step")
    return inputs


def _saturated(profile: Profile, bank: np.ndarray, inputs: np.ndarray) -> int:
    """A black-and-white image also lies at the ends of the range, but loses nothing there."""
    (source,) = profile.inputs
    if not (source.scale and np.issubdtype(inputs.dtype, np.integer)):
        return 0
    limits, values = np.iinfo(inputs.dtype), tuple(range(1, bank.ndim))
    at_ends = ((inputs == limits.min) | (inputs == limits.max)).all(axis=values)
    clipped = (np.abs(bank / source.scale + source.zero_point - inputs) > 1).any(axis=values)
    return int((at_ends & clipped).sum())
