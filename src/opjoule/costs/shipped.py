"""Makes the boards that ship, from the published tables."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from opjoule.common.tables import write_table
from opjoule.costs import boards
from opjoule.costs.learn import fit
from opjoule.costs.model import CostModel, Memory
from opjoule.costs.saved import save
from opjoule.published import tables
from opjoule.published.architectures import imagenet_architectures, tiny_architectures
from opjoule.published.rebuild import count_graphs
from opjoule.runtimes import esp32s3

_LEAST_LINUX_RAM_BYTES = 10**9  # the smallest Raspberry Pi 4's
_ANOTHER_UNIT = (
    "These measurements do not follow the protocol of opjoule's own study, and the interval is for "
    "the board that was measured. Two Raspberry Pi 4s have differed by a factor of two, so measure "
    "one model on your own board and give it with --scale-by."
)
_FOUR_MODELS = (
    "This is a coarse estimate: only four models were measured, so it prices MACs and nothing else."
)
_ACCELERATOR = (
    "It is an accelerator, whose energy per MAC can depend heavily on the layers. The {count} "
    "models that were measured cannot describe that."
)
_ESP32S3 = CostModel(
    rig="esp32s3",
    costs={},
    hardware="ESP32-S3",
    runtime="TFLite Micro with ESP-NN",
    cautions=(
        "No published energy for it ships with opjoule. `opjoule compare` still says whether a "
        "model fits and which layers miss the fast kernels, and `opjoule measure --rig esp32s3` "
        "measures one.",
    ),
    memory=Memory("esp-nn", esp32s3.SRAM_BYTES, esp32s3.FLASH_BYTES),
)


def rebuild() -> None:
    """Count the graphs and fit every board again, in the installed package's own data folder."""
    models, operators = count_graphs([*imagenet_architectures(), *tiny_architectures()])
    write_table(models, tables.DATA / "models.csv")
    write_table(operators, tables.DATA / "operators.csv")
    fitted = list(fit_boards())
    for path in boards.FOLDER.glob("*.json"):
        path.unlink()
    for model in fitted:
        save(model, boards.FOLDER / f"{model.rig}.json")


def fit_boards() -> Iterator[CostModel]:
    operators = tables.operators()
    yield from _linux_boards(operators)
    yield from _microcontrollers(operators)
    yield _ESP32S3


def _linux_boards(operators: pd.DataFrame) -> Iterator[CostModel]:
    """A board's first rig takes its plain name, and the others add what sets them apart."""
    results, rigs = tables.board_results().assign(role="study"), tables.board_rigs().query("chosen")
    for rig, first in zip(rigs.itertuples(), ~rigs["board"].duplicated(), strict=True):
        runtime = rig.runtime.removeprefix("tflite-").replace("-neon", "")
        submitter = "" if rig.measured_by == "Krai" else f"-{rig.measured_by.lower()}"
        rows = results[results["rig"] == rig.rig]
        yield fit(
            operators,
            rows,
            rig.board if first else f"{rig.board}-{runtime}{submitter}",
            campaign=rig.rig,
            hardware=tables.BOARD_NAMES[rig.board],
            runtime=f"{tables.RUNTIME_NAMES[rig.runtime]} ({rig.runtime_version})",
            boundary=tables.WALL_BOUNDARY,
            measured_by=rig.measured_by,
            credit=f"{rig.credit} {tables.MLCOMMONS_NOTICE}",
            cautions=(_ANOTHER_UNIT,),
            memory=Memory("litert", _LEAST_LINUX_RAM_BYTES),
            also_measured={"uint8": "int8"} if "uint8" in set(rows["number_format"]) else {},
        )


def _microcontrollers(operators: pd.DataFrame) -> Iterator[CostModel]:
    """Each chip's newest result, from among those with latencies if it has any."""
    results = tables.tiny_results().assign(role="study")
    rigs = tables.tiny_rigs().query("not repeat")
    timed = rigs["rig"].isin(results.dropna(subset="latency_s")["rig"])
    newest = rigs.assign(timed=timed).sort_values(["timed", "round"], kind="stable")
    for rig in newest.drop_duplicates("chip", keep="last").itertuples():
        rows = results[results["rig"] == rig.rig]
        about: dict[str, Any] = {
            "campaign": rig.rig,
            "boundary": tables.TINY_BOUNDARY,
            "measured_by": rig.measured_by,
            "credit": f"{rig.credit} {tables.MLCOMMONS_NOTICE}",
        }
        if rig.accelerator:
            why = _ACCELERATOR.format(count=len(rows))
            about |= {"hardware": rig.system, "cautions": (why,), "memory": Memory("vendor")}
            yield CostModel(rig.chip, {}, **about)
            continue
        micro = rig.runtime.startswith("TFLite Micro")
        yield fit(
            operators,
            rows,
            rig.chip,
            hardware=f"{rig.system.replace('_', '-')} ({rig.processor})",
            runtime=rig.runtime,
            cautions=(_FOUR_MODELS,),
            memory=Memory(
                "tflite-micro" if micro else "vendor", int(rig.ram_bytes), int(rig.flash_bytes)
            ),
            **about,
        )
