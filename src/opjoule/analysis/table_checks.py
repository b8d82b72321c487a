"""Checks on a user's table as a whole: conditions blended unseen, and figures in a wrong unit."""

import math
import re
import shlex
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from opjoule.analysis.columns import Columns
from opjoule.analysis.evidence import OUTCOMES, UNIT
from opjoule.common.arrays import Floats
from opjoule.common.errors import OpjouleError
from opjoule.common.options import counts_repeats, how_to_split
from opjoule.common.units import OUTCOME_NAMES, OUTCOME_UNITS, si_text
from opjoule.tabular.units import stated_unit

_MOST_GROUPS = 40
_MOST_SETTINGS = 4  # a column with more numbers than this describes the models
_CHANCE = 1e-3  # that pure noise splits the rows as well
_FAR = 2.0  # times the scatter
_CERTAIN = 1e-8  # a chance so small that the scatter no longer matters
_LEAST_RATIO, _LEAST_NOTED_RATIO = 1.1, 1.03
_LEAST_RATIO_OF_REPEATS = 1.5  # a warm board or a busy hour moves a whole run by less
_LEAST_RATIO_OF_FAMILIES, _FAR_FOR_FAMILIES = 2.0, 4.0
# Where rows are too few to show a difference, or no model is in two groups, a heading may.
_CONDITION_WORDS = {
    "rig": {"system", "board", "device", "platform", "hardware", "machine", "mcu", "target"}
    | {"runtime", "kernels", "backend", "framework"},
    "precision": {"dtype", "quantization", "quantisation", "quantized", "quantised", "bits"},
}
# From accelerators to interpreted microcontrollers, with a wide margin.
_PER_MAC = {"energy_j": (1e-16, 1e-5), "gross_energy_j": (1e-16, 1e-5), "latency_s": (1e-16, 1e-4)}
_POWER_W = (1e-6, 1e3)


class _Split(NamedTuple):
    """How a column divides an outcome, in logs."""

    difference: float  # between its highest and its lowest group
    scatter: float  # within the groups
    chance: float

    def beyond(self, ratio: float) -> bool:
        far = self.chance < _CHANCE and self.difference > _FAR * self.scatter
        return self.difference > math.log(ratio) and (far or self.chance < _CERTAIN)

    @property
    def stands_apart(self) -> bool:
        """By more than families that were measured alike would, if grouped by chance."""
        return self.difference > max(
            math.log(_LEAST_RATIO_OF_FAMILIES), _FAR_FOR_FAMILIES * self.scatter
        )


def check_groups(columns: Columns, rows: pd.DataFrame, pooled: Collection[str]) -> list[str]:
    """Stop where an unread column splits the rows into groups that are no repeats.

    A column that is the same for all of a model's rows may be a mere property of the model. So
    it only draws a warning if it holds numbers or follows the family.
    """
    keys = [rows[key].str.casefold() for key in UNIT] + [rows["simulated"]]
    unit, condition = rows.groupby(keys).ngroup(), rows.groupby(keys[:2] + keys[3:]).ngroup()
    table, warnings = columns.table, []
    for column in columns.unread():
        if column in pooled or table.columns.count(column) > 1:
            continue
        texts = table.text(column)[rows.index]
        labels = texts.str.casefold()
        ours = _condition_named(column, labels)
        within = bool(labels.groupby(unit).nunique().max() > 1)
        of_family = not (within or ours or labels.groupby(rows["family"]).nunique().median() > 1)
        if (of_family and not _joins_families(labels, rows)) or _is_a_reading(column, labels, unit):
            continue
        splits = {
            outcome: split
            for outcome in OUTCOMES
            if (split := _split(rows, outcome, labels, unit if within else condition, within))
        }
        clear = [outcome for outcome, split in splits.items() if split.beyond(_LEAST_NOTED_RATIO)]
        worst = max(clear, key=splits.__getitem__, default=None)
        repeats = counts_repeats(column)
        far = worst and splits[worst].beyond(_LEAST_RATIO_OF_REPEATS if repeats else _LEAST_RATIO)
        alike = splits and all(
            max(s.difference, s.scatter) < math.log(_LEAST_RATIO) for s in splits.values()
        )

        found = f"{table.path.name} has rows that differ in {table.heading(column)!r}"
        if worst:
            found += (
                f", and their {OUTCOME_NAMES[worst].removeprefix('net ')} differs "
                f"{math.exp(splits[worst].difference):.3g}-fold with it, against a scatter of "
                f"{math.expm1(splits[worst].scatter):.0%}"
            )
        advice = how_to_split(column, texts.iloc[0])
        if (ours or "rig") not in columns:
            flag = shlex.quote(f"{ours or 'rig'}={column}")
            advice += f" To analyse every group apart, pass --column {flag}."
        if of_family:
            if worst and splits[worst].stands_apart:
                warnings.append(
                    f"{found}. It follows the family, so if it says how the models were measured, "
                    f"the families' differences include its effect. {advice}"
                )
            continue
        if (far and (within or ours or _are_names(labels))) or (within and ours and not alike):
            raise OpjouleError(f"{found}. {advice}")
        if worst and within:
            warnings.append(f"{found}. They are read as repeats. {advice}")
        elif far and labels.nunique() <= _MOST_SETTINGS:
            warnings.append(f"{found}. It may be a mere property of the models. {advice}")
    return warnings


def _joins_families(labels: pd.Series, rows: pd.DataFrame) -> bool:
    """A few groups of several families each. One with a group to each is another name for them."""
    return bool(labels.nunique() <= min(_MOST_SETTINGS, rows["family"].nunique() / 2))


def _is_a_reading(column: str, labels: pd.Series, unit: pd.Series) -> bool:
    """Each trial's measured power moves with its energy. A power limit has the same few steps."""
    stated, count = stated_unit(column, "power"), labels.nunique()
    varied = (
        count > max(_MOST_SETTINGS, labels.groupby(unit).nunique().max()) and not unit.is_unique
    )
    return bool(stated and stated.scale and varied)


def _are_names(labels: pd.Series) -> bool:
    return not labels.str.match(r"[-+]?\d").any()


def _condition_named(column: str, labels: pd.Series) -> str | None:
    """ "Board ID" and "Test board" tell boards apart, and "Board temperature" does not."""
    for ours, words in _CONDITION_WORDS.items():
        named = re.sub(r"[\W_]*(name|id|type|number)$", "", column) in words
        if named or (any(w in column for w in words) and _are_names(labels)):
            return ours
    return None


def _split(
    rows: pd.DataFrame, outcome: str, labels: pd.Series, blocks: pd.Series, within: bool
) -> _Split | None:
    """The largest clear split, or else the plainest, if the rows are enough to judge one.

    Each group may shift the outcome, or also tilt it against MACs, as threads do. Where models
    are repeated within a group, it may move each model by itself.
    """
    usable = rows[outcome].notna()
    if not 1 < labels[usable].nunique() <= _MOST_GROUPS:
        return None
    blocks, labels = blocks[usable], labels[usable]
    logs, size = (np.log(rows[name][usable].astype(float)) for name in (outcome, "macs"))
    size -= size.mean()

    def centred(frame: pd.DataFrame | pd.Series) -> Floats:
        values: Floats = (frame - frame.groupby(blocks).transform("mean")).to_numpy(float)
        return values.reshape(len(frame), -1)

    def fit(design: Floats) -> tuple[Floats, int]:
        weights, _, rank, _ = np.linalg.lstsq(design, outcomes, rcond=1e-9)
        return design @ weights, int(rank)

    outcomes, groups = centred(logs)[:, 0], pd.get_dummies(labels, dtype=float)
    plain, plain_rank = fit(centred(size))
    fits = [fit(np.hstack([centred(size), centred(groups)]))]
    if within:
        fits.append(fit(np.hstack([centred(groups), centred(groups.mul(size, axis=0))])))
        cells = pd.Series(outcomes, logs.index).groupby([blocks, labels])
        fits.append((cells.transform("mean").to_numpy(), cells.ngroups - blocks.nunique()))
    splits = []
    for fitted, rank in fits:
        gained, left = rank - plain_rank, len(logs) - blocks.nunique() - rank
        if gained < 1 or left < 2:
            continue
        variance = max(float(np.sum((outcomes - fitted) ** 2)) / left, 1e-12)
        statistic = float(np.sum((fitted - plain) ** 2)) / gained / variance
        effects = pd.Series(fitted - plain, logs.index).groupby([blocks, labels]).mean()
        by_block = effects.groupby(level=0)
        ranges = (by_block.max() - by_block.min())[by_block.size() > 1]
        difference = math.sqrt((ranges**2).mean())
        splits.append(_Split(difference, math.sqrt(variance), fdtrc(gained, left, statistic)))
    clear = [split for split in splits if split.beyond(_LEAST_NOTED_RATIO)]
    return max(clear) if clear else next(iter(splits), None)


def implausible(columns: Columns, rows: pd.DataFrame) -> list[str]:
    """Warnings of figures that no board gives, or that the table's other columns contradict."""
    found = []
    for outcome, (least, most) in _PER_MAC.items():
        per_mac = (rows[outcome] / rows["macs"]).dropna().median()
        if per_mac < least or per_mac > most:
            found.append(
                f"{OUTCOME_NAMES[outcome].removeprefix('net ')} is "
                f"{si_text(per_mac, OUTCOME_UNITS[outcome])} per MAC, which is implausible"
            )
    energy_j = rows["gross_energy_j"].fillna(rows["energy_j"])
    power_w = (energy_j / rows["latency_s"]).dropna()  # pandas 2.2 warns of a median of NaN
    if power_w.median() < _POWER_W[0] or power_w.median() > _POWER_W[1]:
        found.append(
            f"energy over latency is {si_text(power_w.median(), 'W')}, which is implausible"
        )
    if (rows["energy_j"] / rows["gross_energy_j"]).dropna().median() > 1.01:
        found.append("net energy exceeds gross energy")
    if (
        "flops" in rows
        and abs(math.log((ratio := (rows["flops"] / rows["macs"]).median()) / 2)) > 1
    ):
        found.append(f"flops are {ratio:.3g} times the MACs")
    ratios = {
        column: (power_w / columns.table.numbers(column, "power", stated.scale)).dropna().median()
        for column in columns.unread()
        if (stated := stated_unit(column, "power")) and stated.scale
        if not re.search(r"idle|base|sleep|sd|std|err|min", column)
    }
    # Net energy may be a small part of what the board's whole power would give.
    if ratios and all(ratio > 1.5 or 0 < ratio < 0.005 for ratio in ratios.values()):
        column, ratio = next(iter(ratios.items()))
        found.append(f"energy is {ratio:.3g} times {column!r} × latency")
    advice = "Check the units; --unit macs=M or --unit energy=uJ gives another."
    return [f"In {columns.table.path.name}, {each}. {advice}" for each in found]
