"""`results.json` of the MLCommons Tiny runner in energy mode. Its trials are laid end to end."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, PositiveInt, TypeAdapter, ValidationError

from opjoule.common.errors import OpjouleError
from opjoule.common.files import refuse_if_larger
from opjoule.traces.export import ActiveWindow, Export
from opjoule.traces.trace import steady_trace

MAX_BYTES = 200_000_000
_RATE_HZ = 1000.0  # the runner's usual rate, which it does not write to the file
_COUNTER_WRAP = 100  # the counter has two digits


class _Power(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True)
    samples: np.ndarray  # joules in each
    timestamps: list[tuple[int, int]]  # counter, samples so far


class _Infer(BaseModel):
    iterations: PositiveInt | None = None


class _Trial(BaseModel):
    power: _Power
    infer: _Infer = _Infer()


def read(path: Path, rate_hz: float | None = None) -> Export:
    """The samples are joules, so the rate changes times and powers but no energy."""
    rate_hz = rate_hz or _RATE_HZ
    trials = _read_trials(path)
    runs, earlier_samples = [], 0
    for trial in trials:
        runs.append(_run_of(trial, earlier_samples, rate_hz))
        earlier_samples += len(trial.power.samples)
    power_w = np.concatenate([trial.power.samples for trial in trials])
    power_w *= rate_hz
    return Export("MLCommons runner", steady_trace(power_w, rate_hz), runs)


def _read_trials(path: Path) -> list[_Trial]:
    refuse_if_larger(path, MAX_BYTES)
    try:
        content = json.loads(path.read_text("utf-8-sig"), object_hook=_pack_samples)
    except (ValueError, OverflowError, RecursionError) as error:
        raise OpjouleError(
            f"{path} is not UTF-8 JSON ({error}). Copy it again from the runner's session."
        ) from error
    try:
        listed = content if isinstance(content, list) and content else [content]
        return TypeAdapter(list[_Trial]).validate_python(listed)
    except ValidationError as error:
        trial, *keys = error.errors()[0]["loc"]
        key = ".".join(map(str, keys)) or "power"
        raise OpjouleError(
            f"{path}: trial {trial} has no usable `{key}`. Give the results.json of the MLCommons "
            "runner in energy mode (-m e), or for EnergyRunner its trace1-energy.bin."
        ) from error


def _pack_samples(parsed: dict[str, Any]) -> dict[str, Any]:
    """Done while parsing, so that only one trial's samples are ever Python floats."""
    samples = parsed.get("samples")
    if isinstance(samples, list) and {*map(type, samples)} <= {float, int, type(None)}:
        parsed["samples"] = np.array(samples, dtype=np.float64)
    return parsed


def _run_of(trial: _Trial, earlier_samples: int, rate_hz: float) -> ActiveWindow:
    """The pin may glitch as the board wakes, so only the last two timestamps bound the window."""
    count, fault = len(trial.power.samples), None
    first, last = 0, count
    if len(trial.power.timestamps) < 2:
        fault = "It has fewer than two timestamps."
    else:
        (counter, first), (next_counter, last) = trial.power.timestamps[-2:]
        if (next_counter - counter) % _COUNTER_WRAP != 1:
            fault = f"A timestamp was lost: their counter goes from {counter} to {next_counter}."
        elif not 0 <= first < last <= count:
            fault = f"Its timestamps mark samples {first} to {last}, and it has {count}."
    start_s, end_s = ((earlier_samples + index) / rate_hz for index in (first, last))
    return ActiveWindow(start_s, end_s, trial.infer.iterations, fault)
