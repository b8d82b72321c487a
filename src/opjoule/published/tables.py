"""The shipped tables. data/README.md gives their sources, their licence and what was changed."""

from functools import cache
from math import nan

import pandas as pd

from opjoule.published import DATA
from opjoule.published.credit import BOARD_NAMES, RUNTIME_NAMES
from opjoule.runtimes.cycles import Cache, Processor, count_cycles
from opjoule.runtimes.layers import Layer

FIRST_RIG = "pi4_tflite-ruy_v2.0"
_KEY = ["model", "precision"]


def models() -> pd.DataFrame:
    """The static predictors of the rebuilt graphs, by model and precision."""
    return _read("models.csv")


def operators() -> pd.DataFrame:
    """Their operators, as in a campaign's operators.csv."""
    return _read("operators.csv")


def board_rigs() -> pd.DataFrame:
    """The Linux rigs, the Pi 4 first.

    `chosen` marks the newest of each board, runtime and submitter. The others check the cost model.
    """
    rigs = _read("board_rigs.csv", dtype=str).sort_values(["round", "runtime_version"])
    rigs["chosen"] = ~rigs.duplicated(["board", "runtime", "measured_by"], keep="last")
    rigs["credit"] = (
        "Measured by " + rigs["measured_by"] + " for MLPerf Inference " + rigs["round"]
    ) + " (Apache-2.0)."
    places = {"board": list(BOARD_NAMES), "runtime": list(RUNTIME_NAMES)}
    order = rigs.assign(**{column: rigs[column].map(each.index) for column, each in places.items()})
    by = ["board", "runtime", "measured_by", "rig"]
    return rigs.loc[order.sort_values(by).index].reset_index(drop=True)


def board_results() -> pd.DataFrame:
    """A row for each rig, model and precision, with the model's family and predictors."""
    return _read("board_results.csv").merge(models(), on=_KEY, validate="m:1")


def tiny_rigs() -> pd.DataFrame:
    """The microcontrollers and accelerators, oldest first.

    `repeat` marks a submission that only gives an earlier round's figures again.
    """
    rigs = _read("tiny_rigs.csv")
    energies = _read("tiny_results.csv").pivot(
        index="rig", columns="model", values="gross_energy_j"
    )
    rigs["repeat"] = energies.loc[rigs["rig"]].duplicated().to_numpy()
    rigs["credit"] = (
        "Measured by " + rigs["measured_by"] + " for MLPerf Tiny " + rigs["round"]
    ) + " (Apache-2.0)."
    return rigs


def tiny_results() -> pd.DataFrame:
    """As `board_results`, for INT8 models.

    `macs` are those that ran, and `file_macs` those of the file. They differ where ST's compiler
    left out a third of MobileNet, whose other predictors are still the file's.
    """
    results = _read("tiny_results.csv").assign(precision="int8")
    results = results.merge(micro_models(), on=_KEY, validate="m:1")
    ran = results.pop("macs_run").fillna(results["macs"]).astype(int)
    return results.assign(file_macs=results["macs"], macs=ran)


def micro_rigs() -> pd.DataFrame:
    """Microcontrollers that labs measured outside MLPerf. The `studied` ones have many models."""
    rigs = _read("micro_rigs.csv")
    return rigs.assign(credit="Measured by " + rigs["measured_by"] + " (" + rigs["licence"] + ").")


def micro_models() -> pd.DataFrame:
    """The static predictors and file hashes of those labs' models, MLPerf Tiny's among them."""
    return _read("micro_models.csv")


def micro_operators() -> pd.DataFrame:
    return _read("micro_operators.csv")


def micro_results() -> pd.DataFrame:
    """As `board_results`. EdgeMark's INT16 models have no graph, and so no family or predictors.

    `kernel_cycles` are the kernel model's for the rig, with no calibration, where it has any.
    """
    results = _read("micro_results.csv").merge(micro_models(), "left", _KEY, validate="m:1")
    known, processors = micro_layers(), micro_processors()
    results["kernel_cycles"] = [
        count_cycles(known[model, precision], processors[rig]).cycles if rig in processors else nan
        for rig, model, precision in results[["rig", *_KEY]].itertuples(index=False)
    ]
    return results


def micro_processors() -> dict[str, Processor]:
    """How each studied rig was set up, where opjoule has a model of its kernels."""
    return {
        rig.rig: Processor(
            rig.core,
            rig.kernels,
            cache=Cache(int(rig.cache_bytes), int(rig.line_bytes), rig.miss_s * rig.clock_hz)
            if rig.cache_bytes > 0
            else None,
            flash_wait_cycles=rig.flash_wait_cycles,
            file_aligned=bool(rig.file_aligned),
        )
        for rig in micro_rigs().dropna(subset="kernels").itertuples()
    }


@cache
def micro_layers() -> dict[tuple[str, str], list[Layer]]:
    """By model and precision, as the kernel model takes them."""
    layers: dict[tuple[str, str], list[Layer]] = {}
    for name in ("micro_operators.csv", "micro_int16_layers.csv"):
        for row in _read(name, dtype=str).fillna("").to_dict("records"):
            layers.setdefault((row["model"], row["precision"]), []).append(Layer.from_row(row))
    return layers


def _read(name: str, dtype: type | None = None) -> pd.DataFrame:
    return pd.read_csv(DATA / name, dtype=dtype, encoding="utf-8")
