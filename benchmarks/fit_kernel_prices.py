"""Fit the price of a trip of each kernel's loops on emulated/layers.csv, and write prices.csv.

Run it after any change to a dispatch in opjoule.runtimes: python -m benchmarks.fit_kernel_prices
"""

import csv
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from opjoule.runtimes.cycles import (
    FLASH_WORD,
    INTERPRETER,
    Processor,
    flash_words,
    work_of,
)
from opjoule.runtimes.layers import Layer
from opjoule.runtimes.prices import PACE, PRICES_FILE, Price, Prices
from opjoule.runtimes.work import Amounts

EMULATED = Path(__file__).parents[1] / "emulated"
# Some amounts move together in every emulated layer. This small penalty shares a price between
# them, so that the fit has one answer whatever the solver's version.
RIDGE = 1e-3


class Sample(NamedTuple):
    """An emulated run of one kernel."""

    core: str
    kernel: str
    amounts: Amounts
    counts: Price  # of the whole run
    row: dict[str, str]
    layer: Layer
    flash_words: float = 0


@cache
def table(name: str) -> list[dict[str, str]]:
    with (EMULATED / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def processor_of(row: dict[str, str]) -> Processor:
    return Processor(row["core"], row["kernels"])  # type: ignore[arg-type]


def _counts(row: dict[str, str], prefix: str = "") -> Price:
    return Price(*(float(row[prefix + name] or 0) for name in Price._fields))


@cache
def layer_samples() -> list[Sample]:
    samples = []
    for row in table("layers.csv"):
        layer = Layer.from_row(row)
        if (work := work_of(layer, processor_of(row))) is None:
            raise ValueError(f"no kernel is known for the emulated layer {row}")
        words = flash_words(layer, work)
        amounts = {"call": 1, **{name: trips for name, trips in work.amounts.items() if trips}}
        samples.append(Sample(row["core"], work.kernel, amounts, _counts(row), row, layer, words))
    return samples


def _interpreter_samples() -> list[Sample]:
    """Only whole models show the interpreter. The study's are kept for the test."""
    no_layer = Layer("", (), ())
    return [
        Sample(row["core"], INTERPRETER, amounts, _counts(row, "interpreter_"), row, no_layer)
        for row in table("models.csv")
        if row["set"] != "study"
        for amounts in [{"call": 1.0, "operator": float(row["operators"])}]
    ]


def fit_prices(layers: Iterable[Sample]) -> Prices:
    kernels = defaultdict(list)
    for sample in (*layers, *_interpreter_samples()):
        kernels[sample.core, sample.kernel].append(sample)
    prices: Prices = defaultdict(dict)
    for (core, kernel), samples in sorted(kernels.items()):
        prices[core][kernel] = _fit_kernel(samples)
    for core, own in prices.items():
        ratios = [
            median(_ratios(kernels[core, kernel], prices["cortex-m4"][kernel]))
            for kernel in own.keys() & prices["cortex-m4"].keys()
            if kernel.startswith("reference") and "float32" not in kernel
        ]
        own[PACE] = {"call": Price(1 if core == "cortex-m4" else median(ratios))}
    return dict(prices)


def _ratios(samples: Sequence[Sample], prices: dict[str, Price]) -> list[float]:
    """Of each sample's cycles to those that another core's prices give."""
    return [
        sample.counts.cycles
        / sum(trips * prices.get(name, Price(0)).cycles for name, trips in sample.amounts.items())
        for sample in samples
    ]


def _fit_kernel(samples: Sequence[Sample]) -> dict[str, Price]:
    """Non-negative least squares, on errors relative to each run's cycles."""
    names = list(dict.fromkeys(name for sample in samples for name in sample.amounts))
    counts = np.array([sample.counts for sample in samples])
    cycles = counts[:, :1]
    trips = np.array([[sample.amounts.get(name, 0) for name in names] for sample in samples])
    words = np.array([[sample.flash_words] for sample in samples])
    cycle_prices, code_prices = (_solve(trips / cycles, (counts / cycles)[:, at]) for at in (0, 1))
    *flash_prices, word_price = _solve(np.hstack([trips, words]) / cycles, (counts / cycles)[:, 2])
    prices = dict(zip(names, map(Price, cycle_prices, code_prices, flash_prices), strict=True))
    return prices | {FLASH_WORD: Price(0, 0, word_price)} if word_price else prices


def _solve(amounts: np.ndarray, targets: np.ndarray) -> list[float]:
    if not targets.any():
        return [0.0] * amounts.shape[1]
    norms = np.linalg.norm(amounts, axis=0)
    norms[norms == 0] = 1
    penalty = RIDGE * np.eye(len(norms))
    system = np.vstack([amounts / norms, penalty])
    solution, _ = nnls(system, np.append(targets, np.zeros(len(norms))), maxiter=100 * len(norms))
    return (np.where(solution > 1e-9, solution, 0) / norms).tolist()


def main() -> None:
    prices = fit_prices(layer_samples())
    with PRICES_FILE.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["core", "kernel", "amount", *Price._fields])
        for core, kernels in prices.items():
            for kernel, amounts in kernels.items():
                for name, price in amounts.items():
                    writer.writerow([core, kernel, name, *(f"{value:.4g}" for value in price)])
    print(f"Wrote {PRICES_FILE}.")


if __name__ == "__main__":
    main()
