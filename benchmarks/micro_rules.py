"""The check before upload and the arena's estimate, against what a real image did.

Usage: python -m benchmarks.micro_rules LAYERS.csv [FREEZE]

The table has the columns layer, arena_bytes and result. tests.runtimes.layers reads the names.
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd

from opjoule.runtimes import esp32s3
from opjoule.runtimes.assess import assess
from tests.runtimes.layers import named_layer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("layers", type=Path)
    parser.add_argument("freeze", type=Path, nargs="?", default=Path("artifacts/freeze"))
    args = parser.parse_args()
    table = pd.read_csv(args.layers, index_col="layer")
    with tempfile.TemporaryDirectory() as folder:
        found = [assess(named_layer(Path(folder, name), name), "esp-nn") for name in table.index]
    flagged = pd.Series([bool(each.faults) for each in found], table.index)
    exact = table.result == "exact"
    print(f"Failing layers flagged: {flagged[~exact].sum()} of {(~exact).sum()} (target: all)")
    print(f"Exact layers flagged: {flagged[exact].sum()} of {exact.sum()} (target: at most 5)")
    over = ([each.arena_bytes for each in found] - table.arena_bytes).dropna()
    shares = (over / table.arena_bytes).abs()
    print(
        f"Estimated less real arena, over {len(over)} layers: {over.min():+.0f} to "
        f"{over.max():+.0f} bytes; {shares.median():.2%} in the median, {shares.max():.2%} at worst"
    )
    models = {path.stem: assess(path, "esp-nn") for path in args.freeze.glob("models/*.int8.*")}
    faulty = [name for name, each in models.items() if each.faults or each.refusals]
    print(f"Models of the study flagged: {len(faulty)} of {len(models)} (target: none)", *faulty)
    print(f"The largest arenas, where {esp32s3.SRAM_BYTES:,} bytes of SRAM are free:")
    for name in sorted(models, key=lambda name: -models[name].arena_bytes)[:10]:
        print(f"  {name}: {models[name].arena_bytes:,}")


if __name__ == "__main__":
    main()
