"""The fitted prices' errors on energy that others measured. Every choice is made inside the fold.

The STM32L4's probes have no licence to be shipped, and need OPJOULE_REFERENCE_DATA.

    python -m benchmarks.predict_published
"""

import os
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from opjoule.costs.fitting import Measurements, held_out_table
from opjoule.costs.prediction import Prediction, ratio
from opjoule.published import tables

OPERATORS = dict(list(tables.operators().groupby("precision")))


def outcomes(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(value=rows["gross_energy_j"], role="study").reset_index(drop=True)


def scored(rows: pd.DataFrame, predictions: np.ndarray) -> pd.DataFrame:
    predicted, low, high = predictions.T
    return rows.assign(
        signed=predicted / rows["value"] - 1,
        error=abs(predicted / rows["value"] - 1),
        held=rows["value"].between(low, high),
        factor=high / predicted,
    )


def families_left_out(rows: pd.DataFrame) -> pd.DataFrame:
    table = held_out_table(OPERATORS[rows["precision"].iloc[0]], rows)
    return scored(rows, table.loc[rows["model"]].to_numpy())


def smallest_third(rows: pd.DataFrame) -> pd.DataFrame:
    data = Measurements.of(OPERATORS[rows["precision"].iloc[0]], rows)
    small = (rows["macs"].rank(method="first") <= len(rows) // 3).to_numpy()
    return scored(rows[small], data.predict(~small, small))


def linux_boards() -> None:
    conditions = [outcomes(g) for _, g in tables.board_results().groupby(["rig", "precision"])]
    left_out = pd.concat(map(families_left_out, conditions))
    small = pd.concat(map(smallest_third, conditions))
    for precision, rows in left_out[left_out["rig"] == tables.FIRST_RIG].groupby("precision"):
        families = rows.query("family != 'resnet'").groupby("family")["error"].median()
        own = small[(small["rig"] == tables.FIRST_RIG) & (small["precision"] == precision)]
        print(
            f"Pi 4, {precision}: {rows['error'].median():.1%} (target 8%), 90th percentile "
            f"{rows['error'].quantile(0.9):.1%} (15%), worst family {families.max():.2%} (12%); "
            f"smallest third {own['error'].median():.1%}, held {own['held'].mean():.0%} (70%)"
        )
    medians = left_out.groupby(["rig", "precision"])["error"].median()
    print(f"Median of {len(medians)} conditions: {medians.median():.2%} (7%)")
    resnet = left_out.query("family == 'resnet'")
    print(f"ResNet-50 on the median of {len(resnet)} rigs: {resnet['error'].median():.1%} (20%)")
    held = left_out.groupby("rig")["held"].mean()
    print(
        f"Intervals hold {left_out['held'].mean():.1%} (85 to 97%), at a median factor of "
        f"{left_out['factor'].median():.2f}; worst {held.min():.0%}, on {held.idxmin()}"
    )
    print(
        f"Smallest third: {small['error'].median():.1%} (10%), held {small['held'].mean():.1%} "
        f"(85%), at a median factor of {small['factor'].median():.2f}"
    )


def another_pi() -> None:
    results = tables.board_results()
    krai = results.query("rig == 'pi4_armnn-neon_v2.0'")
    for (rig, precision), rows in results[results["rig"].str.match("pi4.*ctuning")].groupby(
        ["rig", "precision"]
    ):
        both = outcomes(pd.concat([krai[krai["precision"] == precision], rows]))
        data, theirs = Measurements.of(OPERATORS[precision], both), (both["rig"] == rig).to_numpy()
        ratios = data.predict(~theirs, theirs)[:, 0] / data.values[theirs]
        errors = abs(ratios[:, None] / ratios - 1)[~np.eye(len(ratios), dtype=bool)]
        print(
            f"Krai's Pi 4 to {rig}, {precision}: {np.median(errors):.1%} (10%) scaled by one "
            f"model, {np.median(abs(ratios - 1)):.0%} unscaled"
        )


def ratios_below_the_range() -> None:
    held, spans = [], []
    for (_, precision), rows in tables.board_results().groupby(["rig", "precision"]):
        data = Measurements.of(OPERATORS[precision], outcomes(rows))
        small = (rows["macs"].rank(method="first") <= len(rows) // 3).to_numpy()
        prices, asked = data.fit(~small), np.flatnonzero(small)
        made = {at: Prediction("fitted", {"": prices.estimate(data.works[at])}) for at in asked}
        for one, other in combinations(asked, 2):
            low, high = ratio(made[one], made[other], "").interval
            held.append(low <= data.values[one] / data.values[other] <= high)
            spans.append(high / low)
    print(
        f"Ratios within the smallest third: held {np.mean(held):.1%} (80 to 97%), by a median span "
        f"of {np.median(spans):.2f}"
    )


def stm32(folder: Path) -> None:
    rows = pd.read_csv(folder / "stm32_energy.csv").query(
        "board == 'NUCLEO_L496ZG' and kernels == 'cmsis-nn' and precision == 'int8' and flaw.isna()"
    )
    rows = outcomes(rows)
    data = Measurements.of(pd.read_csv(folder / "stm32_operators.csv"), rows)
    probes = ~rows["family"].isin(["lenet", "resnet"]).to_numpy()
    fold = np.random.default_rng(0).permutation(len(rows)) % 5
    errors = pd.concat(
        scored(rows[asked], data.predict(probes & ~asked, asked))["error"]
        for asked in (probes & (fold == number) for number in range(5))
    )
    whole = scored(rows[~probes], data.predict(probes, ~probes)).set_index("model")["signed"]
    print(
        f"STM32L4, {len(errors)} probes in five random folds: {errors.median():.1%} (8%); "
        f"ResNet-20 {whole['resnet20']:+.0%} (30%), LeNet {whole['lenet']:+.0%}"
    )


def main() -> None:
    linux_boards()
    ratios_below_the_range()
    another_pi()
    if folder := os.environ.get("OPJOULE_REFERENCE_DATA"):
        stm32(Path(folder, "energy/boards/no-licence"))


if __name__ == "__main__":
    main()
