"""Fits the boards that ship again, from the published tables.

A board's file describes it, and its `campaign` names the published rig that its costs rest on.
Only those costs are written here. A board whose rig has no rows in the tables stays as it is.
"""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from opjoule.common.tables import write_table
from opjoule.costs.board import Board, Power
from opjoule.costs.calibration import Calibration
from opjoule.costs.fitting import fit_operator_costs
from opjoule.costs.kernel_costs import KernelCosts, Sample
from opjoule.costs.model import CostModel
from opjoule.costs.prediction import GROSS_ENERGY, LATENCY, Measurement, Reading
from opjoule.costs.saved import BOARDS, board_names, save, shipped_board
from opjoule.graph.file import ModelKey
from opjoule.published import DATA, tables
from opjoule.published.architectures import imagenet_architectures
from opjoule.published.rebuild import count_files, count_graphs


def rebuild() -> None:
    """Count the graphs and fit every board again, in the installed package's own data folder."""
    counted = {"": count_graphs(imagenet_architectures())}
    if folder := os.environ.get("OPJOULE_REFERENCE_DATA"):
        counted["micro_"] = count_files(tables.micro_models(), Path(folder))
    for prefix, (models, operators) in counted.items():
        write_table(models, DATA / f"{prefix}models.csv")
        write_table(operators, DATA / f"{prefix}operators.csv")
    for name in board_names():
        save(refitted(shipped_board(name)), BOARDS / f"{name}.json")
    shipped_board.cache_clear()


def refitted(model: CostModel) -> CostModel:
    board, known = model.board, model.kernel_costs
    linux, tiny, micro = (
        each[each["rig"] == board.campaign]
        for each in (tables.board_results(), tables.tiny_results(), tables.micro_results())
    )
    if len(linux):
        costs = fit_operator_costs(tables.operators(), linux.assign(role="study"))
        if costs and "uint8" in set(linux["number_format"]):
            costs = replace(costs, also_measured={"uint8": "int8"})
        return CostModel.of(costs, board)
    if known and len(tiny):
        logs = np.log(tiny[GROSS_ENERGY] / tiny[LATENCY])
        power = Power(float(np.exp(logs.mean())), max(float(logs.std()), Power.spread))
        board = replace(board, power=power)
        return CostModel.of(_calibrated(known.latency, tiny, board), board, _measurements(tiny))
    if known and len(micro):
        return CostModel.of(_calibrated(known.latency, micro, board), board)
    return model


def _calibrated(known: Calibration, rows: pd.DataFrame, board: Board) -> KernelCosts:
    """From the spreads of `known`. A file of which only some MACs ran counts as if all had."""
    if known.borrowed:  # the rig was set up otherwise than the board
        rig = tables.micro_rigs().set_index("rig").loc[board.campaign]
        ran = tables.micro_processors()[rig.name]
        board = replace(
            board, clock_hz=rig.clock_hz, cache=ran.cache, file_aligned=ran.file_aligned
        )
    layers = tables.micro_layers()
    latency_s = rows[LATENCY] * (rows["file_macs"] / rows["macs"] if "file_macs" in rows else 1)
    samples = [
        Sample(model, precision, layers[model, precision], LATENCY, value)
        for model, precision, value in zip(rows["model"], rows["precision"], latency_s, strict=True)
    ]
    costs, _ = KernelCosts(Calibration(spreads=known.spreads)).calibrated(samples, board)
    return KernelCosts(replace(costs.latency, borrowed=known.borrowed))


def _measurements(tiny: pd.DataFrame) -> list[Measurement]:
    """MLPerf Tiny's closed division runs its reference files."""
    return [
        Measurement(
            ModelKey(row["sha256"]),
            {outcome: Reading(row[outcome]) for outcome in (LATENCY, GROSS_ENERGY)},
        )
        for row in tiny.to_dict("records")
    ]
