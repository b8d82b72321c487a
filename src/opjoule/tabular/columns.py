"""Which column of a user's table holds what, and in which unit: by a flag, or by its heading."""

import math
import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from opjoule.common.errors import OpjouleError
from opjoule.tabular.cells import fold, readings, split_unit
from opjoule.tabular.headings import KNOWN, Heading, Match, match, parse_heading
from opjoule.tabular.table import MAX_TABLE_BYTES, UserTable, Where, read_user_table
from opjoule.tabular.times import holds_times
from opjoule.tabular.units import COUNTS, EXAMPLES, PHYSICAL, scale_of


@dataclass(frozen=True)
class Column:
    ours: str  # what it holds, as a key of KNOWN
    name: str  # as the table folds it
    position: int
    heading: Heading
    # Of a bare number, to SI or to ones. It is NaN where each cell has its own unit, so that one
    # with none is no reading, and None where the unit is unknown.
    scale: float | None
    units_at: int | None = None  # the position of a column that gives each row's unit

    @property
    def positions(self) -> list[int]:
        return [self.position] if self.units_at is None else [self.position, self.units_at]


@dataclass
class Columns:
    """A table's columns under our names. `chosen` is --column, and `units` is --unit."""

    table: UserTable
    chosen: Mapping[str, str] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)
    has_flags: bool = True  # False for a command that has neither

    def __contains__(self, ours: str) -> bool:
        return bool(self.candidates(ours))

    def __getitem__(self, ours: str) -> Column:
        """The one column that holds `ours`, and in a known unit."""
        column = self.find(ours) or self.require(ours)
        self.require_units([column])
        return column

    def candidates(self, ours: str) -> list[Column]:
        """The user's choice, or else the columns whose headings name `ours` most surely."""
        if ours in self.chosen:
            return [self.column(ours, self.table.position(self.chosen[ours]))]
        matches = self.matches(ours)
        surest = max(matches.values(), default=None)
        return [self.column(ours, at) for at, each in matches.items() if each == surest]

    def matches(self, ours: str) -> dict[int, Match]:
        """By position, the columns that may hold `ours`. One that --column names holds no other."""
        # A model's name is still that when it also serves as its family.
        taken = set() if ours in ("model", "family") else {*map(fold, self.chosen.values())}
        return {
            position: found
            for position, name in enumerate(self.table.columns)
            if name not in taken and (found := match(self._stated(position), ours))
        }

    def find(self, ours: str) -> Column | None:
        """The column that holds `ours`, if any. Several stop, unless they only differ in unit."""
        found = self.candidates(ours)
        if not all(self._agree(found[0], other) for other in found[1:]):
            names = ", ".join(repr(self.table.headings[each.position]) for each in found)
            raise OpjouleError(
                f"{self.table.path} has several columns of {ours}: {names}. {self._advice(ours)}"
            )
        return next(iter(found), None)

    def require(self, *choices: str) -> Column:
        """The column of the first of `choices` that the table has."""
        for ours in choices:
            if column := self.find(ours):
                return column
        raise OpjouleError(
            f"{self.table.path} has no column of {' or '.join(choices)}. {self.table.listing()} "
            + self._advice(choices[0])
        )

    def require_units(self, columns: Collection[Column]) -> None:
        if not (unknown := [column for column in columns if column.scale is None]):
            return
        problems = [
            f"{self._stated(column.position)!r} states "
            + (
                f"a unit that cannot be read as one of {column.ours}"
                if column.heading.unit
                else "no unit"
            )
            for column in unknown
        ]
        flags = [f"--unit {c.ours}={EXAMPLES[KNOWN[c.ours].quantity or '']}" for c in unknown]
        raise OpjouleError(
            f"{self.table.path}: the heading {', and '.join(problems)}. Correct the header, or "
            f"say which unit is meant, as in {' '.join(flags)}."
        )

    def column(self, ours: str, position: int) -> Column:
        """A column read as `ours`. --unit overrules its heading, and that its cells."""
        quantity = KNOWN[ours].quantity if ours in KNOWN else None
        heading = parse_heading(self._stated(position), quantity)
        column = Column(ours, self.table.columns[position], position, heading, 1.0)
        cells = self.table.head[position]
        if not quantity or (ours == "time" and holds_times(cells)):
            return column
        if ours in self.units:
            if scale := scale_of(self.units[ours], quantity):
                return replace(column, scale=scale)
            raise OpjouleError(
                f"--unit {ours}={self.units[ours]}: that is no unit of {ours}. Write it as in "
                f"--unit {ours}={EXAMPLES[quantity]}."
            )
        if self._unit_beside(position):
            return replace(column, scale=heading.scale and 1.0, units_at=position + 1)
        if heading.unit or quantity in COUNTS:
            return replace(column, scale=heading.scale if heading.unit else 1.0)
        in_cells = any(scale_of(split_unit(cell)[1], quantity) for cell in cells.unique())
        return replace(column, scale=math.nan if in_cells else None)

    def heading(self, ours: str) -> str:
        """The heading of the column that is read, as it is written."""
        return self.table.headings[self[ours].position]

    def text(self, ours: str) -> pd.Series:
        return self.table.text(self[ours].name)

    def numbers(self, column: Column, rows: pd.DataFrame | None = None) -> pd.Series:
        """A column in SI or in ones, of the whole table or of a chunk of its rows."""
        rows = self.table.cells if rows is None else rows
        quantity = KNOWN[column.ours].quantity if column.ours in KNOWN else None
        values = self.table.parse(rows[column.position], column.name, quantity, column.scale or 1.0)
        if quantity and column.units_at is not None:
            units = rows[column.units_at]
            scales = {u: parse_heading(f"({u})", quantity).scale for u in units.dropna().unique()}
            values = values * units.map(scales).astype(float)
        # 2.74 million must be a whole number, as it would be if it were written out.
        return values.round(6) if quantity in COUNTS else values

    def fractions(self, ours: str) -> pd.Series:
        """Scores from 0 to 1, written as 0.91, 91 or 91%. Empty cells are left out."""
        name, texts, path = self[ours].name, self.text(ours), self.table.path
        texts = texts[texts != ""]
        # A score is at most 100, so a mark before three digits is the decimal one.
        numbers = texts.map(lambda text: split_unit(text.replace("%", "").strip())[0])
        values = numbers.map(lambda n: min(readings(n).values(), default=math.nan)).astype(float)
        marked = texts.str.contains("%")
        if re.search("%|percent|pct", name):
            if values[~marked].max() <= 1:  # a spreadsheet holds what it shows as 91% as 0.91
                raise OpjouleError(
                    f"{path}: {name!r} says percent, but holds fractions. Write 91 for 91%, or "
                    "take the percent out of the heading."
                )
            marked[:] = True
        plain = values[~marked]
        if (plain > 1).any() and plain.between(0, 1, "right").any():
            raise OpjouleError(
                f"{path} mixes fractions and percentages: {plain.max():g} on line "
                f"{plain.idxmax()}, and {plain[plain > 0].min():g} on line "
                f"{plain[plain > 0].idxmin()}. Write them alike."
            )
        values = values.mask(marked | (plain > 1).any(), values / 100)
        for line in values.index[~values.between(0, 1)]:
            raise OpjouleError(
                f"{path}, line {line}: {texts[line]!r} is no {ours}. Write it as 0.91 or 91%."
            )
        return values

    def _advice(self, ours: str) -> str:
        if not self.has_flags:
            return f"Give the one that holds it the heading {ours!r}."
        quantity = KNOWN[ours].quantity
        unit = (
            f", and --unit {ours}={EXAMPLES[quantity]} or the like if it states no unit"
            if quantity in PHYSICAL
            else ""
        )
        return f"Say which holds it with --column {ours}=ITS_HEADING{unit}."

    def _stated(self, position: int) -> str:
        """A heading, with the unit that stands below or beside it. With no header, the cell's."""
        table = self.table
        unit = table.units[position] or self._unit_beside(position)
        if not table.header_line:
            cells = table.head[position]
            units = filter(None, (split_unit(cell)[1] for cell in cells[:3]))
            return "time" if holds_times(cells) else f"({next(units, '')})"
        return f"{table.headings[position]} ({unit})" if unit else table.headings[position]

    def _unit_beside(self, position: int) -> str:
        """A multimeter logs 400,mA and then 0.41,A. The heading must say so, as A may be a name."""
        heading, *beside = self.table.columns[position : position + 2]
        if not (beside and re.search("unit|^$", beside[0])) or _states_unit(heading):
            return ""
        unit = next(filter(None, self.table.head[position + 1]), "")
        return unit if _states_unit(f"({unit})") else ""  # a layer's "units" are a count

    def _agree(self, first: Column, other: Column) -> bool:
        """Whether two columns of a results table give one quantity in two units."""
        known = KNOWN[first.ours]
        if known.never is not None or not (known.quantity and first.scale and other.scale):
            return False
        one, two = self.numbers(first), self.numbers(other)
        return not (((one - two).abs() > 0.01 * two.abs()) | (one.isna() & two.notna())).any()


def open_columns(
    path: Path,
    needs: Sequence[Sequence[str]],
    *,
    offered: Collection[str] = (),
    column: Mapping[str, str] | None = None,
    unit: Mapping[str, str] | None = None,
    where: Where | None = None,
    max_bytes: int = MAX_TABLE_BYTES,
) -> Columns:
    """Open a table that has a column for one name of each of `needs`.

    `column`, `unit` and `where` are the flags, and `offered` the names that they may use. A name
    may bring a unit, as in `energy_mj`.
    """
    keys = {key: _our_name("column", key, offered) for key in column or {}}
    chosen = {keys[key]: theirs for key, theirs in (column or {}).items()}
    units = {_our_name("unit", key, offered): given for key, given in (unit or {}).items()}

    def is_header(cells: list[str]) -> bool:
        def surest(ours: str) -> Match:
            if ours in chosen:
                return Match.EXACT if fold(chosen[ours]) in cells else Match.NONE
            return max(match(cell, ours) for cell in cells)

        found = [max(map(surest, choices)) for choices in needs]
        # One must be sure, or else a title such as "Power (run 2), time (May)" would pass.
        return len(cells) > 1 and all(found) and max(found) > Match.UNREADABLE

    expected = "columns of " + ", and of ".join(" or ".join(choices) for choices in needs)
    table = read_user_table(path, is_header, expected, max_bytes)
    columns = Columns(table, chosen, units, bool(offered))
    for key, ours in keys.items():
        named = parse_heading(key, KNOWN[ours].quantity)
        if named.scale and ours not in units:
            _refuse_another_unit(columns.candidates(ours)[0], key, named.scale)
            if not columns.candidates(ours)[0].heading.unit:
                units[ours] = named.unit
    for choices in needs:
        if not any(ours in columns for ours in choices):
            columns.require(*choices)
    rows = {
        chosen.get(fold(name), name) if fold(name) not in columns.table.columns else name: values
        for name, values in (where or {}).items()
    }
    return replace(columns, table=replace(columns.table, where=rows)) if rows else columns


def _states_unit(heading: str) -> bool:
    return any(parse_heading(heading, quantity).scale for quantity in PHYSICAL)


def _our_name(flag: str, key: str, offered: Collection[str]) -> str:
    for ours in offered:
        heading = parse_heading(key, KNOWN[ours].quantity)
        if "_".join(heading.words) == ours and (heading.scale or not heading.unit):
            return ours
    raise OpjouleError(
        f"--{flag} {key}=...: opjoule has no such column. Put its name first, one of "
        f"{', '.join(offered)}."
    )


def _refuse_another_unit(column: Column, key: str, scale: float) -> None:
    if column.heading.scale and not math.isclose(column.heading.scale, scale):
        raise OpjouleError(
            f"--column {key}=... names a unit, but the heading {column.name!r} says "
            f"{column.heading.unit}. Pass --column {shlex.quote(f'{column.ours}={column.name}')}, "
            f"or overrule the heading with --unit {column.ours}=UNIT."
        )
