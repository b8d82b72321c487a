"""Checks on a results table as a whole: conditions blended unseen, and figures in a wrong unit."""

import math
import shlex
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from opjoule.analysis.evidence import UNIT
from opjoule.common.errors import OpjouleError
from opjoule.common.notices import Notice
from opjoule.common.units import OUTCOME_NAMES, OUTCOME_UNITS, OUTCOMES, si_text
from opjoule.tabular.groups import MATERIAL_RATIO, NOTED_RATIO, Split, find_split, how_to_split
from opjoule.tabular.headings import mentions, parse_heading
from opjoule.tabular.table import UserTable

_MOST_SETTINGS = 4  # a column with more numbers than this describes the models
_REPEATS_RATIO = 1.5  # a warm board or a busy hour moves a whole run by less
# Families that were measured alike differ by less than either, if they are grouped by chance.
_FAMILIES_RATIO, _FAMILIES_FAR = 2.0, 4.0
# From accelerators to interpreted microcontrollers, with a wide margin.
_PER_MAC = {"energy_j": (1e-16, 1e-5), "gross_energy_j": (1e-16, 1e-5), "latency_s": (1e-16, 1e-4)}
_POWER_W = (1e-6, 1e3)


def check_groups(
    table: UserTable, rows: pd.DataFrame, unread: Sequence[str], read: Collection[str]
) -> list[Notice]:
    """Stop where an unread column splits the rows into groups that are no repeats.

    A column that is the same for all of a model's rows may be a mere property of the model. So
    it only draws a warning if it holds numbers or follows the family.
    """
    keys = [rows[key].str.casefold() for key in UNIT] + [rows["simulated"]]
    unit, condition = rows.groupby(keys).ngroup(), rows.groupby(keys[:2] + keys[3:]).ngroup()
    warnings = []
    for column in unread:
        texts = table.text(column)[rows.index]
        labels = texts.str.casefold()
        count, most_in_unit = labels.nunique(), labels.groupby(unit).nunique().max()
        within, names = most_in_unit > 1, not labels.str.match(r"[-+]?\d").any()
        ours = _condition_named(column, names)
        of_family = not (within or ours or labels.groupby(rows["family"]).nunique().median() > 1)
        if of_family and count > min(_MOST_SETTINGS, rows["family"].nunique() / 2):
            continue  # another name for the families
        varied = count > max(_MOST_SETTINGS, most_in_unit) and not unit.is_unique
        if varied and parse_heading(column, "power").scale:
            continue  # each trial's power moves with its energy, where a limit has a few steps
        splits = _splits(rows, labels, unit if within else condition)
        clear = [outcome for outcome, split in splits.items() if split.beyond(NOTED_RATIO)]
        found = f"{table.path.name} has rows that differ in {table.heading(column)!r}"
        worst = None
        for outcome in sorted(clear, key=splits.__getitem__)[-1:]:
            worst = splits[outcome]
            found += (
                f", and their {OUTCOME_NAMES[outcome].removeprefix('net ')} differs "
                f"{math.exp(worst.difference):.3g}-fold with it, against a scatter of "
                f"{math.expm1(worst.scatter):.0%}"
            )
        advice = how_to_split(column, texts.iloc[0])
        if (ours or "rig") not in read:
            flag = shlex.quote(f"{ours or 'rig'}={column}")
            advice += f" To analyse every group apart, pass --column {flag}."

        far = worst and worst.beyond(
            _REPEATS_RATIO if mentions(column, "repeat") else MATERIAL_RATIO
        )
        spreads = [max(split.difference, split.scatter) for split in splits.values()]
        alike = max(spreads, default=math.inf) < math.log(MATERIAL_RATIO)
        remark = ""
        if of_family:
            if worst and worst.difference > max(
                math.log(_FAMILIES_RATIO), _FAMILIES_FAR * worst.scatter
            ):
                remark = (
                    "It follows the family, so if it says how the models were measured, the "
                    "families' differences include its effect."
                )
        elif (far and (within or ours or names)) or (within and ours and not alike):
            raise OpjouleError(f"{found}. {advice}")
        elif worst and within:
            remark = "They are read as repeats."
        elif far and count <= _MOST_SETTINGS:
            remark = "It may be a mere property of the models."
        if remark:
            warnings.append(Notice("groups", f"{found}. {remark} {advice}", column=column))
    return warnings


def _condition_named(column: str, holds_names: bool) -> str | None:
    """The condition that a heading names, as "Board ID" does and "Board temperature" does not."""
    alone = len({*parse_heading(column).words} - {"name", "id", "type", "number"}) == 1
    named = (ours for ours in ("rig", "precision") if mentions(column, ours))
    return next(named, None) if alone or holds_names else None


def _splits(rows: pd.DataFrame, labels: pd.Series, blocks: pd.Series) -> dict[str, Split]:
    splits = {}
    for outcome in OUTCOMES:
        logs = np.log(rows[[outcome, "macs"]].dropna().astype(float))
        lines = logs.index
        if split := find_split(labels[lines], logs[outcome], blocks[lines], logs["macs"]):
            splits[outcome] = split
    return splits


def implausible(table: UserTable, rows: pd.DataFrame, unread: Sequence[str]) -> list[Notice]:
    """Warnings of figures that no board gives, or that the table's other columns contradict."""

    def usual(values: pd.Series) -> float:
        return float(values.dropna().median())  # pandas 2.2 warns of a median of NaN

    found = []
    for outcome, (least, most) in _PER_MAC.items():
        if (per_mac := usual(rows[outcome] / rows["macs"])) < least or per_mac > most:
            found.append(
                f"{OUTCOME_NAMES[outcome].removeprefix('net ')} is "
                f"{si_text(per_mac, OUTCOME_UNITS[outcome])} per MAC, which is implausible"
            )
    power_w = rows["gross_energy_j"].fillna(rows["energy_j"]) / rows["latency_s"]
    if usual(power_w) < _POWER_W[0] or usual(power_w) > _POWER_W[1]:
        found.append(f"energy over latency is {si_text(usual(power_w), 'W')}, which is implausible")
    if usual(rows["energy_j"] / rows["gross_energy_j"]) > 1.01:
        found.append("net energy exceeds gross energy")
    if "flops" in rows and abs(math.log((ratio := usual(rows["flops"] / rows["macs"])) / 2)) > 1:
        found.append(f"flops are {ratio:.3g} times the MACs")
    ratios = {
        column: usual(power_w / table.parse(table.text(column), column, "power", scale))
        for column in unread
        if (scale := parse_heading(column, "power").scale)
        if not (mentions(column, "idle") or mentions(column, "spread"))
    }
    # Net energy may be a small part of what the board's whole power would give.
    if ratios and all(ratio > 1.5 or 0 < ratio < 0.005 for ratio in ratios.values()):
        column, ratio = next(iter(ratios.items()))
        found.append(f"energy is {ratio:.3g} times {column!r} × latency")
    advice = "Check the units; --unit macs=M or --unit energy=uJ gives another."
    return [Notice("implausible", f"In {table.path.name}, {each}. {advice}") for each in found]
