"""`opjoule.fit`."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import inf
from pathlib import Path
from typing import Any

from opjoule.analysis.cost_model import (
    cost_model_of,
    measurements_in,
    outcomes_in,
    read_one_rig,
    samples_in,
)
from opjoule.analysis.evidence import Evidence
from opjoule.api.inputs import AnyModel
from opjoule.api.sources import as_measured, cost_model, number_of, pairs_of, path_of
from opjoule.common.errors import OpjouleError
from opjoule.common.options import listed
from opjoule.common.text import joined
from opjoule.common.units import OUTCOMES, si_text
from opjoule.costs.kernel_costs import Sample
from opjoule.costs.model import CostModel, measurements_of
from opjoule.costs.prediction import LATENCY, NET_ENERGY, Result
from opjoule.costs.profiler_log import read_log
from opjoule.costs.saved import is_saved_model, save
from opjoule.tabular.table import Where

logger = logging.getLogger(__name__)
_Path = str | os.PathLike[str]


def fit(
    sources: _Path | Sequence[_Path] = (),
    *,
    out: _Path | None = None,
    board: str | None = None,
    log: Mapping[AnyModel, _Path] | Sequence[tuple[AnyModel, _Path]] = (),
    tick_hz: float | None = None,
    clock_mhz: float | None = None,
    power_w: float | None = None,
    weights_in: str | None = None,
    shapes: Sequence[Sequence[int]] = (),
    credit: str = "",
    column: Mapping[str, str] | None = None,
    unit: Mapping[str, str] | None = None,
    where: Where | None = None,
    pool: str | Sequence[str] = (),
) -> CostModel:
    """A cost model from campaigns of one rig, or from tables with a `file` column.

    Pass it as the `source` of `predict` and `compare`, or save it in `out`. With a `board`, the
    results calibrate that board's own costs, so one is enough and none needs a family. `log` then
    maps models to the logs of TFLite Micro's profiler, `clock_mhz`, `power_w` and `weights_in` are
    as in `predict`, and `shapes` are for files that leave sizes open. `column`, `unit`, `where` and
    `pool` are for tables, as in `analyze`.
    """
    paths, logs = list(map(path_of, listed(sources))), pairs_of(log, "log")
    target = None if out is None else _replaceable(path_of(out))
    options: dict[str, Any] = {"column": column, "unit": unit, "where": where, "pool": pool}
    if board is None:
        given: dict[str, object]
        given = {"--clock-mhz": clock_mhz, "--power-w": power_w, "--weights-in": weights_in}
        given |= {"--log": logs or None, "--tick-hz": tick_hz, "--shape": shapes or None}
        if flags := [flag for flag, value in given.items() if value is not None]:
            raise OpjouleError(f"Name the board that {joined(flags)} is for, with --board.")
        model = cost_model_of(read_one_rig(paths, **options))
    else:
        if not (paths or logs):
            raise OpjouleError(f"Give a table, a campaign or a --log to calibrate {board} with.")
        # Tables are all of that board, though the analysis would take each for a rig of its own.
        groups = [paths] if any(map(Path.is_dir, paths)) else [[path] for path in paths]
        evidence = [read_one_rig(each, **options, needs_family=False) for each in groups]
        start = cost_model(board, None, clock_mhz, power_w, weights_in)
        model = _calibrated(start, evidence, logs, tick_hz, shapes)
    model.require_costs()
    if credit:
        both = " ".join(filter(None, (board and model.board.credit, credit)))
        model = replace(model, board=replace(model.board, credit=both))
    if target:
        save(model, target)
    return model


def _replaceable(out: Path) -> Path:
    if out.suffix.lower() != ".json":
        raise OpjouleError(f"--out {out}: a cost model is known by its ending, so add .json.")
    if out.exists() and not (out.is_file() and is_saved_model(out)):
        raise OpjouleError(f"{out} exists and is no cost model. Give --out another name.")
    return out


def _calibrated(
    start: CostModel,
    evidence: Sequence[Evidence],
    logs: Sequence[tuple[AnyModel, _Path]],
    tick_hz: float | None,
    shapes: Sequence[Sequence[int]],
) -> CostModel:
    campaigns = next((each for each in evidence if each.sources), None)
    results = [result for each in evidence if each.tables for result in _results_in(each, shapes)]
    board = replace(start.board, simulated=any(each.simulated for each in evidence))
    if start.kernel_costs is None:
        if logs or campaigns:
            raise OpjouleError(
                f"{board.name} is no microcontroller, so only a table can calibrate it. A campaign "
                "is fitted by itself, without --board."
            )
        return replace(start, board=board).scaled_by(results)
    if (tick_hz := number_of(tick_hz, "tick_hz")) is not None and not 0 < tick_hz < inf:
        raise OpjouleError(f"--tick-hz is {tick_hz:g}. Give the ticks in a second, as in 1000000.")
    for result in results:
        start.priced(result.model)
    if {result.outcome for result in results} - {LATENCY} == {NET_ENERGY}:
        logger.warning(
            "the table's energy is taken as net, above idle. Battery life needs the gross energy, "
            "under a heading such as gross_energy_mj"
        )
    samples, cautions = list(map(Sample.of, results)), []
    if campaigns and not (samples := samples_in(campaigns)):
        raise OpjouleError(
            "These campaigns have no valid trial, or are from an older opjoule that did not record "
            "their layers in full. Measure again, or fit them without --board."
        )
    for given, file in logs:
        model, path = as_measured(given, shapes), path_of(file)
        expected = start.priced(model)
        timings, rate_hz = read_log(path, model.profile, expected, board.require_clock(), tick_hz)
        results.append(whole := Result(model, LATENCY, sum(each.seconds for each in timings)))
        sample = Sample.of(whole)
        samples += [sample._replace(value=seconds, steps=steps) for steps, seconds in timings]
        estimate = expected.estimates[LATENCY]
        said = (
            f"With a tick of {si_text(1 / rate_hz, 's')}, {path.name} gives "
            f"{si_text(whole.value, 's')}, {whole.value / estimate.value:.2f} times the estimate."
        )
        cautions.append(said)
        if estimate.interval and not estimate.interval[0] <= whole.value <= estimate.interval[1]:
            logger.warning("%s Check that it is the log of this very file, at this clock.", said)
    costs, board = start.kernel_costs.calibrated(samples, board, checked=not campaigns)
    board = replace(board, rescaled=True, cautions=(*board.cautions, *cautions))
    measured = measurements_of(results) + (measurements_in(campaigns) if campaigns else [])
    return CostModel.of(costs, board, measured)


def _results_in(table: Evidence, shapes: Sequence[Sequence[int]]) -> list[Result]:
    results = []
    for row in outcomes_in(table).to_dict("records"):
        model = as_measured(row["path"], shapes)
        results += [Result(model, name, row[name]) for name in OUTCOMES if row[name] > 0]
    return results
