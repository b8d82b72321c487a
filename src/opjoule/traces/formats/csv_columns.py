"""Choosing the columns of a CSV trace, and their units."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from opjoule.common.cells import readings
from opjoule.common.errors import OpjouleError
from opjoule.tabular.table import UserTable, column_name
from opjoule.tabular.units import UnreadableUnit, column_scale, scale_of
from opjoule.traces.formats.csv_clock import clock_parser as clock_parser
from opjoule.traces.formats.headings import (
    SI_UNITS,
    counter_of,
    has_unreadable_unit,
    is_the_reading,
    is_unit,
    meaning_of,
)
from opjoule.traces.formats.options import Options

EXPECTED = (
    "a time, and a power or a current, such as 'time (s), power (mW)'. "
    "Other names go in --column time=NAME and the like"
)

_STORED = "capacity|remain|batt"  # energy that is left, and not energy that was used


@dataclass(frozen=True)
class Column:
    name: str
    scale: float | None  # to SI; None where the file gives no unit
    units_at: int | None = None  # the position of a column that gives each row's unit


def is_header(cells: list[str], chosen: Mapping[str, str]) -> bool:
    quantities = {meaning.quantity for meaning in map(meaning_of, cells) if meaning}
    quantities |= {quantity for quantity, name in chosen.items() if column_name(name) in cells}
    if quantities:  # or else a title such as "Power (run 2), time (May)" would pass
        quantities |= {q for q in SI_UNITS for cell in cells if has_unreadable_unit(cell, q)}
    return len(cells) > 1 and "time" in quantities and bool(quantities & {"power", "current"})


def choose_columns(table: UserTable, options: Options) -> dict[str, Column]:
    """Power comes first: its mean is exact, where mean current × mean voltage is not."""
    chosen = options.columns

    def find(*quantities: str) -> dict[str, Column]:
        found = {each: find_column(table, each, chosen, options.units) for each in quantities}
        return {quantity: column for quantity, column in found.items() if column}

    wants_current = "power" not in chosen and bool({"current", "voltage"} & chosen.keys())
    columns = find("time")
    try:
        columns |= {} if wants_current else find("power")
    except UnreadableUnit:  # "Power (%)" need not stop a file that has current too
        if "power" in chosen or "power" in options.units or not find("current"):
            raise
    if "power" not in columns:
        columns |= find("current")
        if options.voltage_v and "voltage" not in chosen:
            with suppress(OpjouleError):  # the flag settles what the columns leave open
                columns |= find("voltage")
        else:
            columns |= find("voltage")
    if "time" not in columns or not columns.keys() & {"power", "current"}:
        raise OpjouleError(f"{table.path}, line {table.header_line} needs {EXPECTED}.")
    if columns.keys() == {"time", "current"} and options.voltage_v is None:
        raise OpjouleError(
            f"{table.path} has current but no voltage. Give the supply's, as in --voltage 3.3."
        )
    return columns


def witnesses(table: UserTable, used: Mapping[str, Column], options: Options) -> dict[str, Column]:
    """Columns that say again what the used ones say: voltage × current, a shunt, counters."""
    found = {}
    for quantity in ("current", "voltage") if "power" in used else ():
        with suppress(OpjouleError):
            if column := find_column(table, quantity, options.columns, options.units):
                found[quantity] = column
    taken = {column.name for column in used.values()}
    for name in (name for name in table.columns if table.columns.count(name) == 1):
        counter = counter_of(name + _unit_below(table, name))
        if name not in taken and counter and not re.search(_STORED, name):
            found[f"{counter.quantity} {name}"] = Column(name, counter.scale)
        elif name not in taken and "shunt" in name and not re.search("ohm|Ω|res|^r", name, re.I):
            found["shunt"] = Column(name, 1.0)
    return found


def find_column(
    table: UserTable,
    quantity: str,
    chosen: Mapping[str, str],
    units: Mapping[str, str] | None = None,
) -> Column | None:
    """The user's choice, or else the one column that names the quantity, or else has its unit."""
    headings = {name: name + _unit_below(table, name) for name in table.columns}
    meanings = {name: meaning_of(heading) for name, heading in headings.items()}
    given = (units or {}).get(quantity)
    if quantity in chosen:
        found = [table.columns[table.position(chosen[quantity])]]
        meaning = meanings[found[0]]
        if meaning and meaning.named and meaning.quantity != quantity and not given:
            raise OpjouleError(
                f"{found[0]!r} holds {meaning.quantity}. Correct --column {quantity}, or overrule "
                f"the heading with --unit {quantity}=UNIT."
            )
    else:
        readable = [name for name in headings if is_the_reading(name, quantity)]
        ours = {n: m.named for n in readable if (m := meanings[n]) and m.quantity == quantity}
        found = (
            [name for name, named in ours.items() if named]
            or list(ours)
            or [name for name in readable if has_unreadable_unit(headings[name], quantity)]
        )
    if len(found) > 1:
        raise OpjouleError(
            f"{table.path} has several columns of {quantity}: {', '.join(map(repr, found))}. "
            f"Choose one with --column {quantity}=NAME."
        )
    if not found:
        return None
    name = found[0]
    if quantity == "time" and clock_parser(table, name):
        return Column(name, 1.0)
    heading = table.heading(name) + _unit_below(table, name)
    scale = column_scale(heading, quantity, quantity, given)
    beside = table.columns.index(name) + 1  # as a multimeter logs it: 400,mA and then 0.41,A
    if not scale and _holds_units(table, beside, quantity):
        return Column(name, 1.0, beside)
    # Among cells that have a unit, one that has none is no reading.
    return Column(name, math.nan if not scale and table.has_units(name, quantity) else scale)


def unit_warning(columns: Mapping[str, Column]) -> list[str]:
    bare = {quantity: column for quantity, column in columns.items() if column.scale is None}
    if not bare:
        return []
    assumed = [f"{column.name!r} is read in {SI_UNITS[key]}" for key, column in bare.items()]
    last = list(bare)[-1]
    return [
        f"With no unit given, {' and '.join(assumed)}. A heading or a flag can give another, as "
        f"in --unit {last}=m{SI_UNITS[last]}."
    ]


def _holds_units(table: UserTable, position: int, quantity: str) -> bool:
    """The heading must agree or be absent, since a channel may be called A."""
    if not any(re.search("unit|^$", name) for name in table.columns[position : position + 1]):
        return False
    return any(scale_of(cell, quantity) for cell in table.head.iloc[:, position].unique())


def _unit_below(table: UserTable, name: str) -> str:
    """Some loggers put the units in a second row, which then has no digit but known units."""
    if table.head.empty or any(re.match(r"[-+]?\d", c) or readings(c) for c in table.head.iloc[0]):
        return ""
    units = [cell.strip("()[]") for cell in table.head.iloc[0]]
    unit = units[table.columns.index(name)]
    of_units = any(map(is_unit, units))
    return f" ({unit})" if of_units and unit.strip("-") else ""
