"""Holds "fits" to the tflite-micro wheel, and its memory and faults to emulated builds.

    python -m benchmarks.fits [--first-seed N] [--graphs N]
        [--emulated FOLDER --models FOLDER...] [--esp32s3-layers LAYERS.csv]

--emulated holds cortex_m_models.csv, whose files are found under --models.
LAYERS.csv has the columns layer, arena_bytes and result. tests.runtimes.layers reads its names.
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd

from opjoule.bench.targets.esp32s3 import STACK_BYTES
from opjoule.common.files import sha256_file
from opjoule.runtimes.fits import Device, arena_bytes, check_fit, faults
from tests.graph.graphs import loaded
from tests.runtimes.layers import named_layer
from tests.runtimes.oracle import verdicts
from tests.runtimes.seeded import seeded_graph

BUILDS = {
    "m4_cmsis_O2": Device("cmsis-nn", "cortex-m4"),
    "m0plus_cmsis_O2": Device("cmsis-nn", "cortex-m0plus"),
    "m4_reference_O2": Device("tflm", "cortex-m4"),
}


def seeded(seeds: range) -> None:
    graphs, device = (
        list(map(seeded_graph, seeds)),
        Device("tflm", ram_bytes=2**30, flash_bytes=2**30),
    )
    table = pd.DataFrame(
        {
            "operator": [graph.name for graph in graphs],
            "wheel": verdicts([(graph.content, graph.examples) for graph in graphs]),
            "fits": [str(check_fit(loaded(graph.content), device).fits) for graph in graphs],
        },
        seeds,
    )
    print(pd.crosstab(table.wheel, table.fits))
    missed = table[table.wheel.isin(["refused", "wrong"]) & (table.fits == "True")]
    print(f"Fit, but are refused or wrong: {len(missed)} (target: none)", missed.operator.to_dict())
    refused = (table.fits[table.wheel == "right"] != "True").mean()
    print(f"Run rightly, but do not get a yes: {refused:.2%} (target: at most 2%)")


def emulated(folder: Path, model_folders: list[Path]) -> None:
    files = [path for each in model_folders for path in each.rglob("*.tflite")]
    paths = {key: path for path in files for key in (path.name, sha256_file(path))}
    table = pd.read_csv(folder / "cortex_m_models.csv").query("status == 'ok' and build in @BUILDS")
    code = pd.read_csv(folder / "cortex_m_code_bytes.csv", keep_default_na=False)
    table["key"] = table.sha256.where(table.set != "study", table.file)  # each run trains anew
    rows = []
    for row in table[table.key.isin(paths)].itertuples():
        model = loaded(paths[row.key])
        fit, names = check_fit(model, BUILDS[row.build]), model.profile.operator_names
        parts = code[code.build == row.build]
        used = [not users or bool(names & set(users.split())) for users in parts.needed_by]
        rows.append(
            {
                "file": f"{row.file} ({row.build})",
                "arena": fit.arena_bytes / row.arena_bytes,
                "arena and stack": fit.ram_bytes / (row.arena_bytes + row.stack_bytes),
                "runtime's flash": (fit.flash_bytes - len(model.graph.content))
                / parts.bytes[used].sum(),
            }
        )
    print(f"Errors on the {len(rows)} of {len(table)} emulated runs whose files were found:")
    for name, errors in (pd.DataFrame(rows).set_index("file") - 1).abs().items():
        print(f"  {name}: median {errors.median():.2%}, worst {errors.max():.2%} {errors.idxmax()}")
    print("  Targets: 3% and 10% for the arena, and 5% for the flash")


def esp32s3(layers: Path) -> None:
    table = pd.read_csv(layers, index_col="layer")
    with tempfile.TemporaryDirectory() as folder:
        models = [
            loaded(named_layer(Path(folder, name), name).read_bytes()) for name in table.index
        ]
    found = [faults(model, "esp-nn", patched=True, stack_bytes=STACK_BYTES) for model in models]
    flagged, exact = pd.Series(map(bool, found), table.index), table.result == "exact"
    print(f"Failing ESP32-S3 layers flagged: {flagged[~exact].sum()} of {(~exact).sum()}")
    print(f"Exact ones flagged: {flagged[exact].sum()} of {exact.sum()}")
    errors = ([arena_bytes(model, "esp-nn") for model in models] / table.arena_bytes - 1).abs()
    print(f"Their arenas' error: median {errors.median():.2%}, worst {errors.max():.2%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=3_000_000)
    parser.add_argument("--graphs", type=int, default=2000)
    parser.add_argument("--emulated", type=Path)
    parser.add_argument("--models", type=Path, nargs="+", default=[Path("artifacts/freeze")])
    parser.add_argument("--esp32s3-layers", type=Path)
    args = parser.parse_args()
    if args.graphs:
        seeded(range(args.first_seed, args.first_seed + args.graphs))
    if args.emulated:
        emulated(args.emulated, args.models)
    if args.esp32s3_layers:
        esp32s3(args.esp32s3_layers)


if __name__ == "__main__":
    main()
