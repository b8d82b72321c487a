"""The kernel model's errors on microcontrollers that others measured, beside those of MACs alone.

An error is the median miss with each model predicted from one scale, the geometric mean of the
rig's other ratios. `refined` is the same with `opjoule fit --board` on the others. Several tables
have no licence to be shipped, so this needs OPJOULE_REFERENCE_DATA.

    python -m benchmarks.predict_microcontrollers
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import combinations
from math import isqrt
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from opjoule.costs.board import Board
from opjoule.costs.calibration import Calibration
from opjoule.costs.kernel_costs import KernelCosts, Sample
from opjoule.costs.prediction import LATENCY, Prediction, ratio
from opjoule.costs.saved import shipped_board
from opjoule.graph.file import ModelFile
from opjoule.graph.profile import load_model
from opjoule.published import tables
from opjoule.runtimes.cycles import count_cycles
from opjoule.runtimes.layers import Layer, layers_of

MOST_PAIRS = 300


class Case(NamedTuple):
    model: str
    family: str
    precision: str
    layers: Sequence[Layer]
    macs: float
    value: float

    def sample(self) -> Sample:
        return Sample(self.model, self.precision, self.layers, LATENCY, self.value)


def data(name: str) -> Path:
    return Path(os.environ["OPJOULE_REFERENCE_DATA"], name)


@cache
def graph(name: str) -> tuple[str, list[Layer], int]:
    model = load_model(ModelFile(data(f"mcu/{name}")))
    return model.profile.precision, layers_of(model), model.profile.totals["macs"]


def of_graphs(rows: pd.DataFrame, value: str = LATENCY) -> list[Case]:
    rows = rows.dropna(subset=["graph", value]).drop_duplicates("graph")
    return [Case(name, name, *graph(name), own) for name, own in rows[["graph", value]].to_numpy()]


def of_published(rows: pd.DataFrame, value: str = LATENCY) -> list[Case]:
    """Where only some of a file's MACs ran, its result counts as if all had."""
    layers, counts = tables.micro_layers(), tables.micro_models().drop_duplicates("model")
    cases = []
    for row in rows.to_dict("records"):
        macs = counts.set_index("model")["macs"][row["model"]]
        whole = row[value] * (macs / row["macs"] if "file_macs" in row else 1)
        key = row["model"], row["precision"]
        cases.append(Case(key[0], key[0], key[1], layers[key], macs, whole))
    return cases


def layer(operator: str, inputs: list[str], output: str, options: str = "", step: int = 0) -> Layer:
    row = {"operator": operator, "inputs": ";".join(inputs), "outputs": output, "options": options}
    return Layer.from_row(row | {"step": step})


def micronas(board: str) -> list[Case]:
    rows, cases = pd.read_csv(data("mcu/no-licence/micronas_layers.csv")), []
    for row in rows[rows["board"].str.contains(board)].itertuples():
        inputs, options = [f"int8[{row.input}]"], ""
        if row.op == "CONV_2D":
            depth, width = row.input.split("x")[-1], row.output.split("x")[-1]
            inputs += [f"int8[{width}x{row.kernel}x{depth}]c", f"int32[{width}]c"]
            options = f"window={row.kernel};stride={row.stride}"
        inputs += {"ADD": inputs[:1], "MEAN": ["int32[2]=1 2"]}.get(row.op, [])
        macs = np.nan_to_num(row.macs)
        own = [layer(row.op, inputs, f"int8[{row.output}]", options)]
        cases.append(Case(row.model, row.model, "int8", own, macs, row.cycles / row.clock_hz))
    return cases


def heim() -> list[Case]:
    """The probes' convolutions are square, with a stride of 1 and "same" padding."""
    rows = pd.read_csv(data("energy/boards/no-licence/stm32_energy.csv")).query(
        "board == 'NUCLEO_L496ZG' and kernels == 'cmsis-nn' and flaw.isna() and width.notna()"
    )
    steps = pd.read_csv(data("energy/boards/no-licence/stm32_operators.csv")).groupby("model")
    cases = []
    for row in rows.itertuples():
        layers, given = [], ""
        for step in steps.get_group(row.model).itertuples():
            output, side = f"{step.dtype}[{step.output_shape}]", isqrt(step.taps)
            weights = {
                "CONV_2D": f"{step.channels}x{side}x{side}x{step.depth}",
                "DEPTHWISE_CONV_2D": f"1x{side}x{side}x{step.channels}",
                "FULLY_CONNECTED": f"{step.channels}x{step.depth}",
            }.get(step.operator)
            inputs = [given or f"float32[{step.output_shape}]"]
            inputs += [f"int8[{weights}]c", f"int32[{step.channels}]c"] if weights else []
            layers.append(layer(step.operator, inputs, output, f"window={side}x{side}", step.step))
            given = output
        cases.append(Case(row.model, row.family, "int8", layers, row.macs, row.latency_s))
    return cases


def board_at(name: str, clock_mhz: float | None = None) -> Board:
    return shipped_board(name).configured(clock_mhz).board


def csi_board() -> Board:
    settings = tables.micro_processors()["csi-esp32s3"]
    return replace(board_at("esp32s3", 160), cache=settings.cache, file_aligned=False)


def uncalibrated(name: str) -> KernelCosts:
    return KernelCosts(Calibration(spreads=shipped_board(name).kernel_costs.latency.spreads))


def one_scale_errors(cases: Sequence[Case], amounts: Sequence[float]) -> np.ndarray:
    logs = pd.Series(np.log([case.value for case in cases]) - np.log(np.maximum(amounts, 1)))
    own = logs.groupby([case.family for case in cases])
    scales = (logs.sum() - own.transform("sum")) / (len(logs) - own.transform("size"))
    return np.abs(np.expm1(scales - logs)).to_numpy()


def errors(cases: Sequence[Case], board: Board) -> tuple[np.ndarray, np.ndarray]:
    cycles = [count_cycles(case.layers, board.processor).cycles for case in cases]
    return one_scale_errors(cases, cycles), one_scale_errors(cases, [c.macs for c in cases])


def calibrated(cases: Sequence[Case], board: Board) -> KernelCosts:
    samples = [case.sample() for case in cases]
    return uncalibrated(board.name).calibrated(samples, board, checked=False)[0]


def score(label: str, cases: Sequence[Case], board: Board, target: str) -> None:
    kernels, macs = errors(cases, board)
    line = f"{label}, {len(cases):,} models: {np.median(kernels):.1%} (target {target}), worst "
    line += f"{kernels.max():.0%}; MACs alone {np.median(macs):.1%}, worst {macs.max():.0%}"
    if len(cases) == len({case.family for case in cases}) < 100:
        line += f"; refined {refined(cases, board):.1%}"
    print(line)


def refined(cases: Sequence[Case], board: Board) -> float:
    (own,) = calibrated(cases, board).scores()
    return own.left_out_error


def scales() -> None:
    results, tiny = tables.micro_results(), tables.tiny_results()
    edgemark = results.query("rig == 'edgemark-stm32l4r5'").groupby("precision")
    for precision, target in (("int8", "12%, worst 25%"), ("int16", "15%"), ("fp32", "22%")):
        cases = of_published(edgemark.get_group(precision))
        score(f"EdgeMark, {precision}", cases, board_at("stm32l4r5-tflm"), target)
    score("Heim's STM32L4, by family", heim(), board_at("cortex-m4", 80), "15%")
    score("MicroNAS's nRF52832", micronas("nRF52832"), board_at("nrf52840"), "8%")
    score("MicroNAS's STM32L552", micronas("L552"), board_at("cortex-m33", 80), "8%")
    energies = of_published(tiny.query("rig == 'EK-RA6M4_v0.7'"), "gross_energy_j")
    score("The RA6M4's energy", energies, board_at("ra6m4"), "8%")
    csi = of_published(results.query("rig == 'csi-esp32s3'"))
    score("CSI's ESP32-S3, with its inferred settings", csi, csi_board(), "10%")

    pooled = np.hstack([errors(cases, board) for _, cases, board in st_zoo()])
    print(
        f"ST's zoo, {pooled.shape[1]} models: {np.median(pooled[0]):.1%} (target 13%), worst "
        f"{pooled[0].max():.0%}; MACs alone {np.median(pooled[1]):.1%}, worst {pooled[1].max():.0%}"
    )
    for outcome in ("gross_energy_j", LATENCY):
        medians = [(*np.median(errors(*rig), axis=1), refined(*rig)) for rig in x_cube_ai(outcome)]
        kernels, macs, finer = np.median(medians, axis=0)
        print(
            f"X-CUBE-AI's {outcome} on the median of {len(medians)} MLPerf rigs: {kernels:.1%} "
            f"(target: no worse than MACs alone); MACs alone {macs:.1%}; refined {finer:.1%}"
        )


def st_zoo() -> Iterator[tuple[str, list[Case], Board]]:
    rows = pd.read_csv(data("mcu/no-licence/st_modelzoo.csv"))
    for (name, clock_hz), own in rows.groupby(["board", "clock_hz"]):
        if len(own) > 2:
            nearest = "stm32u575" if "U585" in name else "stm32h7a3"
            yield name, of_graphs(own), board_at(nearest, clock_hz / 1e6)


def x_cube_ai(outcome: str) -> Iterator[tuple[list[Case], Board]]:
    rigs = tables.tiny_rigs().query("measured_by in ('STMicroelectronics', 'Krai')")
    for (_, chip), rows in tables.tiny_results().merge(rigs).groupby(["rig", "chip"]):
        if len(rows) == 4:
            yield of_published(rows, outcome), board_at(chip)


def labs() -> Iterator[tuple[str, list[Case], str, float]]:
    """Each rig that ran TFLite Micro with CMSIS-NN or ESP-NN, and its bare core or chip."""
    edgemark = tables.micro_results().query("rig == 'edgemark-stm32l4r5'")
    for precision, rows in edgemark.groupby("precision"):
        yield f"EdgeMark, {precision}", of_published(rows), "cortex-m4", 120
    small = pd.read_csv(data("mcu/measured/edgemark.csv"))
    small = small[small["compiler_flags"].str.contains("-Os", na=False)]
    small = small[small["runtime"].str.match("TFLite Micro") & (small["precision"] == "int8")]
    yield "EdgeMark at -Os, int8", of_graphs(small), "cortex-m4", 120
    yield "Heim", heim(), "cortex-m4", 80
    yield "MicroNAS, nRF52832", micronas("nRF52832")[::10], "cortex-m4", 64
    yield "MicroNAS, L552", micronas("L552")[::3], "cortex-m33", 80
    names = ("mlperf_tiny", "other_models", "netkit", "csi_har_esp32")
    paths = [*(f"measured/{name}" for name in names), "no-licence/geffert_mlperf_esp32"]
    rows = pd.concat(pd.read_csv(data(f"mcu/{path}.csv")) for path in paths)
    rows = rows[rows["runtime"].str.contains("(?i)tflite.micro|Lite for Microcontrollers")]
    rows = rows[~rows["kernels"].str.contains("reference", na=False) & rows["accelerator"].isna()]
    rows["clock_hz"] = rows["clock_hz"].mask(rows["board"].str.contains("speed=200"), 200e6)
    rows["name"] = rows["core"].str.extract(r"-(M0\+|M33|M4|M7)\b")[0].str.replace("+", "plus")
    rows["name"] = ("cortex-" + rows["name"].str.lower()).mask(
        rows["core"] == "Xtensa LX7", "esp32s3"
    )
    rows["clock_hz"] = rows["clock_hz"].mask(rows["source_repo"].str.contains("csi-har"), 160e6)
    rows = rows[rows["latency_s"] > 2e-5]  # Sudharsan's timer counts whole microseconds
    keys = ["source_repo", "board", "precision", "name", "clock_hz"]
    for (source, board, precision, name, clock_hz), own in rows.groupby(keys):
        label = f"{source.split('/')[1][:20]}, {board[:24]}, {precision}"
        yield label, of_graphs(own), name, clock_hz / 1e6


def pairs_held(cases: Sequence[Case], predictions: Sequence[Prediction]) -> pd.DataFrame:
    pairs = list(combinations(range(len(cases)), 2))
    chosen = np.random.default_rng(0).permutation(len(pairs))[:MOST_PAIRS]
    rows = []
    for one, other in (pairs[at] for at in chosen):
        low, high = ratio(predictions[one], predictions[other], LATENCY).interval
        rows.append((low <= cases[one].value / cases[other].value <= high, high / low))
    return pd.DataFrame(rows, columns=["held", "span"])


def predicted(cases: Sequence[Case], costs: KernelCosts, board: Board) -> list[Prediction]:
    return [costs.predict_layers(case.layers, case.precision, board) for case in cases]


def intervals() -> None:
    """A bare core has no lab's results. The ESP32-S3 is scaled to CSI's, so it is reset here."""
    rows = []
    for label, cases, name, clock_mhz in labs():
        board = board_at(name, clock_mhz)
        costs = uncalibrated(name) if name == "esp32s3" else shipped_board(name).kernel_costs
        predictions = predicted(cases, costs, board)
        estimates = [each.estimates[LATENCY] for each in predictions]
        values, (low, high) = (
            np.array([c.value for c in cases]),
            np.array([e.interval for e in estimates]).T,
        )
        pairs = pairs_held(cases, predictions)
        rows.append(
            {
                "rig": label,
                "as": name,
                "models": len(cases),
                "over estimate": np.median(values / [each.value for each in estimates]),
                "held": np.mean((low <= values) & (values <= high)),
                "span": np.median(high / low),
                "ratios held": pairs["held"].mean(),
                "ratio span": pairs["span"].median(),
            }
        )
    table = pd.DataFrame(rows)
    print(table.to_string(index=False, float_format="{:.2f}".format))
    print(
        f"With each lab left out, on the mean of {len(table)} rigs (target 80 to 97%): intervals "
        f"hold {table['held'].mean():.0%}, and those of ratios {table['ratios held'].mean():.0%}"
    )

    edgemark = tables.micro_results().query("rig == 'edgemark-stm32l4r5' and precision == 'int8'")
    csi = tables.micro_results().query("rig == 'csi-esp32s3'")
    rigs = [("EdgeMark, int8", of_published(edgemark), board_at("stm32l4r5-tflm"))]
    rigs += [("CSI", of_published(csi), csi_board()), *st_zoo()]
    for label, cases, board in rigs:
        for known in sorted({1, len(cases) // 2}):
            pairs = []
            for seed in range(10):
                order = [cases[at] for at in np.random.default_rng(seed).permutation(len(cases))]
                costs, rest = calibrated(order[:known], board), order[known:]
                pairs.append(pairs_held(rest, predicted(rest, costs, board)))
            pairs = pd.concat(pairs)
            print(
                f"{label}, calibrated on {known} of {len(cases)}: the others' ratios are held in "
                f"{pairs['held'].mean():.0%} (80 to 97%) by spans of {pairs['span'].median():.2f}, "
                f"and {pairs['span'].max():.2f} at most" + " (1.6)" * label.startswith("EdgeMark")
            )
    pairs = pd.concat(
        pairs_held(cases, predicted(cases, calibrated(cases[:1], board), board))
        for cases, board in x_cube_ai(LATENCY)
    )
    print(f"X-CUBE-AI's MLPerf rigs, from one scale: ratios are held in {pairs['held'].mean():.0%}")


if __name__ == "__main__":
    scales()
    intervals()
