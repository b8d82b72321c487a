"""Score the kernel models against emulated runs that they were not fitted on.

Run python -m benchmarks.kernel_errors. Errors are median / 90th percentile / worst, in percent.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from benchmarks.fit_kernel_prices import Sample, fit_prices, layer_samples, processor_of, table
from opjoule.runtimes.channels import channel_groups, with_channels
from opjoule.runtimes.cycles import Cache, Processor, count_cycles, price_layer
from opjoule.runtimes.hints import PricedModel, cycle_hints
from opjoule.runtimes.layers import Layer

FOLDS = 5
CORES = ("cortex-m4", "cortex-m0plus", "esp32s3")
CACHES = {"misses_32k_32b": Cache(32 * 1024, 32, 0), "misses_64k_64b": Cache(64 * 1024, 64, 0)}
_PRECISIONS = {"float32": "FP32", "int16": "INT16"}


class Errors(NamedTuple):
    """Of relative errors' sizes."""

    cases: int
    median: float
    p90: float
    worst: float

    @classmethod
    def of(cls, predicted: Sequence[float], emulated: Sequence[float]) -> "Errors":
        errors = np.abs(np.divide(predicted, emulated) - 1)
        return cls(len(errors), *np.percentile(errors, [50, 90, 100]).tolist())

    def __str__(self) -> str:
        return " / ".join(f"{100 * error:.1f}" for error in self[1:])


class Score(NamedTuple):
    kernels: Errors
    macs_alone: Errors  # of the cases that have MACs

    @classmethod
    def of(cls, cases: Sequence[tuple[float, float, float]]) -> "Score":
        """Each case is predicted cycles, emulated cycles and MACs."""
        predicted, emulated, macs = np.transpose(cases)
        logs = np.log(emulated[macs > 0] / macs[macs > 0])
        others = np.exp((logs.sum() - logs) / (len(logs) - 1))
        by_macs = Errors.of(others * macs[macs > 0], emulated[macs > 0])
        return cls(Errors.of(predicted, emulated), by_macs)


class EmulatedModel(NamedTuple):
    processor: Processor
    layers: list[Layer]
    rows: list[dict[str, str]]
    whole: dict[str, str] | None  # its row of models.csv, which the ESP32-S3 lacks

    def total(self, column: str) -> int:
        return sum(int(row[column]) for row in self.rows)

    @property
    def cycles(self) -> int:
        return int(self.whole["cycles"]) if self.whole else self.total("cycles")

    @property
    def predicted(self) -> float:
        counted = count_cycles(self.layers, self.processor)
        return counted.cycles - (0 if self.whole else counted.interpreter_cycles)


@cache
def emulated_models(core: str, name_of_set: str) -> dict[str, EmulatedModel]:
    def chosen(name: str) -> list[dict[str, str]]:
        return [row for row in table(name) if (row["core"], row["set"]) == (core, name_of_set)]

    wholes, rows = {row["model"]: row for row in chosen("models.csv")}, defaultdict(list)
    for row in chosen("model_layers.csv"):
        rows[row["model"]].append(row)
    return {
        name: EmulatedModel(
            processor_of(own[0]), list(map(Layer.from_row, own)), own, wholes.get(name)
        )
        for name, own in rows.items()
    }


def held_out_layers() -> dict[tuple[str, str, str], Score]:
    """By core, kernels and precision. A layer shares its fold with every other run of its shapes.

    An operator with no tensors to vary, such as VAR_HANDLE, has nothing to hold out.
    """

    def fold(sample: Sample) -> int:
        shapes = "".join(sample.row[name] for name in ("inputs", "outputs", "options"))
        return zlib.crc32(shapes.encode()) % FOLDS

    samples, cases = layer_samples(), defaultdict(list)
    for held in range(FOLDS):
        prices = fit_prices(sample for sample in samples if fold(sample) != held)
        for sample in samples:
            row, layer = sample.row, sample.layer
            if fold(sample) == held and row["origin"] == "seeded" and len(sample.amounts) > 1:
                cycles = price_layer(layer, processor_of(row), 0, prices).core_cycles
                types = {layer.data.dtype, *(output.dtype for output in layer.outputs)}
                precision = "INT8" if "int8" in types else _PRECISIONS[max(types)]
                case = cycles, sample.counts.cycles, int(row["macs"])
                cases[row["core"], row["kernels"], precision].append(case)
    return {key: Score.of(cases[key]) for key in sorted(cases)}


def whole_models(core: str, name_of_set: str) -> Score:
    models = emulated_models(core, name_of_set).values()
    return Score.of([(model.predicted, model.cycles, model.total("macs")) for model in models])


def with_flash_accelerator(name_of_set: str, wait_cycles: int = 4) -> Errors:
    predicted, emulated = [], []
    for model in emulated_models("cortex-m4", name_of_set).values():
        processor = model.processor._replace(flash_wait_cycles=wait_cycles)
        misses = sum(int((model.whole or {})[kind]) for kind in ("code_misses", "flash_misses"))
        predicted.append(count_cycles(model.layers, processor).cycles)
        emulated.append(model.cycles + wait_cycles * misses)
    return Errors.of(predicted, emulated)


def with_cache(column: str, miss_cycles: float) -> Errors:
    """The study's models on the ESP32-S3, with the time of their weights' misses."""
    predicted, emulated = [], []
    for model in emulated_models("esp32s3", "study").values():
        processor = model.processor._replace(cache=CACHES[column]._replace(miss_cycles=miss_cycles))
        counted = count_cycles(model.layers, processor)
        predicted.append(counted.cycles - counted.interpreter_cycles)
        emulated.append(model.cycles + miss_cycles * model.total(column))
    return Errors.of(predicted, emulated)


class Saving(NamedTuple):
    """Shares of a model's cycles."""

    predicted: float
    emulated: float


def _neighbours(core: str) -> Iterator[tuple[EmulatedModel, EmulatedModel]]:
    """The study's models that differ only in width, the wider first."""
    families = defaultdict(dict)
    for name, model in emulated_models(core, "study").items():
        family, _, width = name.removesuffix(".int8").rpartition("_")
        if width.isdigit():
            families[family][int(width)] = model
    for family in families.values():
        yield from pairwise(family[width] for width in sorted(family, reverse=True))


def width_savings(core: str) -> list[Saving]:
    """Each model is rewritten to its neighbour's widths, as a hint rewrites it."""
    savings = []
    for wide, narrow in _neighbours(core):
        groups = channel_groups(wide.layers, wide.layers)
        widths = [(x, narrow.layers[x.members[0].step].output.shape[-1]) for x in groups]
        counted = count_cycles(wide.layers, wide.processor)
        saving = PricedModel(wide.layers, wide.processor, counted).saving(with_channels(widths))
        savings.append(Saving(saving / counted.cycles, 1 - narrow.cycles / wide.cycles))
    return savings


def _hinted(model: EmulatedModel, code: str) -> float | None:
    hints = cycle_hints(model.layers, model.processor)
    return next((hint.saved_share for hint in hints if hint.code == code), None)


def type_savings(code: str, name_of_set: str, suffix: str) -> list[Saving]:
    """EdgeMark's models were emulated on the Cortex-M4 in each type, and with float ports."""
    int8 = emulated_models("cortex-m4", "edgemark")
    return [
        Saving(share, 1 - int8[name.removesuffix(suffix) + "_int8"].cycles / model.cycles)
        for name, model in emulated_models("cortex-m4", name_of_set).items()
        if name.endswith(suffix) and (share := _hinted(model, code))
    ]


def pool_savings(core: str) -> list[Saving]:
    """Against the emulated MEAN, less the emulated whole-image pool that is nearest in size."""
    pools = [
        sample
        for sample in layer_samples()
        if (sample.core, sample.layer.operator) == (core, "AVERAGE_POOL_2D")
        and sample.row["kernels"] != "reference"
        and (sample.layer.data.dtype, sample.layer.output.shape[1:3]) == ("int8", (1, 1))
        and sample.layer.data.shape[3] % 4 == 0
    ]
    savings = []
    for model in emulated_models(core, "study").values():
        if share := _hinted(model, "pool"):
            (mean,) = (layer for layer in model.layers if layer.operator == "MEAN")
            values = mean.data.elements
            pool = min(pools, key=lambda sample: abs(np.log(sample.layer.data.elements / values)))
            pooled = pool.counts.cycles * values / pool.layer.data.elements
            savings.append(
                Saving(share, (int(model.rows[mean.step]["cycles"]) - pooled) / model.cycles)
            )
    return savings


def hint_savings() -> dict[str, list[Saving]]:
    return {
        **{f"the next width down, {core}": width_savings(core) for core in CORES},
        **{f"a pool for MEAN, {core}": pool_savings(core) for core in ("cortex-m4", "esp32s3")},
        "INT8 ports, cortex-m4": type_savings("ports", "edgemark", "_int8_float_io"),
        "FP32 to INT8, cortex-m4": type_savings("quantize", "edgemark", "_fp32"),
        "INT16 to INT8, cortex-m4": type_savings("quantize", "edgemark_int16", "_int16x8"),
    }


def main() -> None:
    def show(label: str, score: Score) -> None:
        print(f"  {label:36}{score.kernels.cases:5}  {score.kernels!s:22}MACs {score.macs_alone}")

    print("Held-out layers")
    for key, score in held_out_layers().items():
        show(" ".join(key), score)
    print("Whole models, never in the fit")
    for core in CORES:
        show(f"study {core}", whole_models(core, "study"))
    for name in ("edgemark", "edgemark_int16", "mlperf"):
        show(f"{name} cortex-m4", whole_models("cortex-m4", name))
    print("Whole models with their misses")
    for name in ("study", "edgemark", "mlperf"):
        print(f"  {name} cortex-m4, 4 cycles a flash miss: {with_flash_accelerator(name)}")
    for column, miss_cycles in (("misses_64k_64b", 473), ("misses_32k_32b", 425)):
        print(f"  study esp32s3, {column} at {miss_cycles}: {with_cache(column, miss_cycles)}")
    print("Savings, in percent of the model: median predicted and emulated; median and worst gap")
    for label, savings in hint_savings().items():
        predicted, emulated = 100 * np.transpose(savings)
        gaps = np.abs(predicted - emulated)
        figures = np.median(predicted), np.median(emulated), np.median(gaps), gaps.max()
        print(f"  {label:36}{len(savings):5}", *(f"{figure:6.1f}" for figure in figures))


if __name__ == "__main__":
    main()
