"""Which column of a user's table holds what, and in which unit."""

import math
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from opjoule.analysis.evidence import DESCRIPTION, OUTCOMES, PREDICTORS, UNIT
from opjoule.common.cells import readings
from opjoule.common.errors import OpjouleError
from opjoule.tabular.table import UserTable, Where, column_name, read_user_table
from opjoule.tabular.units import column_scale, is_spoiled, scale_of, stated_unit

MAX_BYTES = 20_000_000
MAX_LINES = 200_000
LABELS = (*UNIT, *DESCRIPTION)
# A column's name -> the outcome that it holds, and the factor to SI.
UNITS = {
    f"{outcome[:-1]}{prefix}{outcome[-1]}": (outcome, factor)
    for outcome in OUTCOMES
    for prefix, factor in {"": 1.0, "m": 1e-3, "u": 1e-6}.items()
}
# Under these names the unit comes from the heading, the cells or --unit.
_BARE = {outcome[:-2]: outcome for outcome in OUTCOMES}
_OUTCOME_OF = {name: outcome for name, (outcome, _) in UNITS.items()} | _BARE
_QUANTITIES = {
    name: "time" if outcome == "latency_s" else "energy" for name, outcome in _OUTCOME_OF.items()
} | {
    name: "bytes" if "byte" in name else "count"
    for name in PREDICTORS
    if name != "arithmetic_intensity"
}
KNOWN = (*LABELS, "file", "status", "simulated", "accuracy", *PREDICTORS, *UNITS, *_BARE)
_BIT_WIDTHS = {2, 3, 4, 6, 8, 16, 32, 64}


@dataclass(frozen=True)
class Columns:
    table: UserTable
    theirs: dict[str, str]  # by our name
    outcomes: dict[str, str]  # an outcome -> our name for the column that holds it
    extra: tuple[str, ...]  # the user's own predictors
    scales: dict[str, float] = field(default_factory=dict)  # by our name, to SI or to ones

    def __contains__(self, ours: str) -> bool:
        return ours in self.theirs

    def text(self, ours: str) -> pd.Series:
        """Empty text where the table has no such column."""
        if ours not in self:
            return pd.Series("", self.table.cells.index, dtype=str)
        # An é typed as two characters would split one name into two that look alike.
        return self.table.text(self.theirs[ours]).astype(str).str.normalize("NFC")

    def numbers(self, ours: str) -> pd.Series:
        """As they are written."""
        return self.table.numbers(self.theirs[ours])

    def values(self, ours: str) -> pd.Series:
        """In joules, seconds, bytes or ones."""
        quantity, scale = _QUANTITIES.get(ours), self.scales.get(ours, 1.0)
        values = self.table.numbers(self.theirs[ours], quantity, scale)
        # 2.74 million must be a whole number, as it would be if it were written out.
        return values.round(6) if quantity in ("count", "bytes") else values

    def unread(self) -> list[str]:
        return [name for name in self.table.columns if name and name not in self.theirs.values()]


def open_table(
    path: Path,
    names: Mapping[str, str],
    predictors: Sequence[str],
    units: Mapping[str, str] | None = None,
    where: Where | None = None,
    needs_family: bool = True,
) -> Columns:
    """`names` maps our names to the table's. A column that it names is read as nothing else."""
    names = {_plain(ours): column_name(theirs) for ours, theirs in names.items()}
    if unknown := names.keys() - KNOWN:
        raise OpjouleError(
            f"--column {min(unknown)}=...: opjoule has no such column. Put its name first and the "
            f"table's second. It has {', '.join(KNOWN)}."
        )
    units = {_kind(_plain(ours)): unit for ours, unit in (units or {}).items()}
    extra = {_plain(name): column_name(name) for name in predictors if not _our_name(name)}
    names |= extra

    def is_header(cells: list[str]) -> bool:
        ours = [ours for ours, theirs in names.items() if theirs in cells]
        return len({*ours, *map(_our_name, cells)}.intersection(KNOWN)) >= 2

    expected = "model, family, macs and an energy or latency; --column OURS=THEIRS maps other names"
    table = read_user_table(path, is_header, expected, MAX_BYTES)
    if len(path.read_bytes().splitlines()) > MAX_LINES:
        raise OpjouleError(
            f"{path} has more than {MAX_LINES:,} lines. Split it, or give each model one row."
        )
    theirs = _match(table, names, units, needs_family)
    if unused := units.keys() - {_kind(ours) for ours in theirs if ours in _QUANTITIES}:
        raise OpjouleError(
            f"--unit {min(unused)}=...: {path} has no such quantity. Put opjoule's name for the "
            f"column first, one of {', '.join(ours for ours in theirs if ours in _QUANTITIES)}."
        )
    scales = {
        ours: _scale(table, ours, column, units.get(_kind(ours)))
        for ours, column in theirs.items()
        if ours in _QUANTITIES
    }
    chosen = {
        name if column_name(name) in table.columns else theirs.get(_plain(name), name): values
        for name, values in (where or {}).items()
    }
    columns = Columns(table.only(chosen), theirs, {}, tuple(extra), scales)
    columns.outcomes.update(_outcome_columns(columns))
    return columns


def _match(
    table: UserTable, names: dict[str, str], units: Mapping[str, str], needs_family: bool
) -> dict[str, str]:
    """The table's column for each of our names."""
    path, found = table.path, f"Line {table.header_line} has {', '.join(table.headings)}."
    if absent := [theirs for theirs in names.values() if theirs not in table.columns]:
        raise OpjouleError(f"{path} has no column {absent[0]!r}. {found} Name one of those.")
    # A column that the user names replaces the table's own, in any unit.
    replaced = {_kind(ours) for ours in names} | ({"macs"} if "flops" in names else set())
    theirs = dict(names)
    # Our exact names come first, so that "macs" may stand beside "MACs (M)".
    for column in sorted(table.columns, key=lambda column: _plain(column) not in KNOWN):
        ours = _our_name(column)
        if not ours or _kind(ours) in replaced or column in names.values():
            continue
        if ours in theirs and _plain(theirs[ours]) == ours != _plain(column):
            continue
        if not _holds(table, column, ours, _kind(ours) in units):
            continue
        if theirs.setdefault(ours, column) != column:
            raise OpjouleError(
                f"{path} has two columns for {ours}. {found} Keep one, or choose it with "
                f"--column {ours}=ITS_NAME."
            )
    # These still mean what they did when they also serve as something else.
    theirs |= {name: name for name in ("model", "family") if name in table.columns} | theirs
    counted = [["model"], ["family"], ["macs", "flops", "file"]]
    if "file" in theirs and not _names_models(table, theirs, "file" in names):
        del theirs["file"]
    for choices in [["family"]] if "file" in theirs else counted:
        if not theirs.keys() & choices and (needs_family or choices != ["family"]):
            raise OpjouleError(
                f"{path} has no column {' or '.join(choices)}. {found} Add one, or say which "
                f"column holds it, as in --column {choices[0]}=ITS_NAME."
            )
    if not theirs.keys() & _OUTCOME_OF:
        raise OpjouleError(
            f"{path} has no column {' or '.join(UNITS)}. {found} Add one, or say which column "
            "holds it and in which unit, as in --column energy=ITS_NAME --unit energy=mJ."
        )
    return theirs


def _our_name(heading: str) -> str | None:
    """Also for one of our names with a unit, such as "MACs (M)", "GFLOPs" or "energy_nj"."""
    if (plain := _plain(heading)) in KNOWN:
        return plain
    outside = _plain(re.sub(r"[(\[].*?[)\]]", " ", heading))
    for ours, quantity in _QUANTITIES.items():
        before, name, after = outside.partition(ours)
        unit = (before + after).removeprefix("_in_").strip("_")
        if name and (not unit or scale_of(unit, quantity)) and stated_unit(heading, quantity):
            return ours
    return "accuracy" if outside == "accuracy" else None


def _holds(table: UserTable, column: str, ours: str, unit_given: bool) -> bool:
    """Whether a column that only its heading recommends holds what we would read it as."""
    if ours == "precision":  # a classifier's precision is a score, and names no number format
        cells = table.head.iloc[:, table.columns.index(column)]
        starts = [re.split(r"[^\d.,]", cell)[0] for cell in cells if re.search(r"\d", cell)]
        numbers = [readings(start).values() for start in starts]
        scores = sum(bool(each) and _BIT_WIDTHS.isdisjoint(each) for each in numbers)
        return scores <= len(numbers) / 2
    if ours not in _QUANTITIES or unit_given:
        return True
    quantity = _QUANTITIES[ours]
    if (stated := stated_unit(column, quantity)) is None:
        return ours not in _BARE or table.has_units(column, quantity)
    return bool(stated.scale) or is_spoiled(stated, quantity) or ours in ("macs", "flops")


def _names_models(table: UserTable, theirs: Mapping[str, str], chosen: bool) -> bool:
    """Beside a table's own counts, a `file` column may as well name each row's log."""
    if chosen or "model" not in theirs or not theirs.keys() & {"macs", "flops"}:
        return True
    names = [name for name in table.text(theirs["file"]) if name.lower().endswith(".tflite")]
    return any((table.path.parent / name).is_file() for name in names)


def _scale(table: UserTable, ours: str, column: str, given: str | None) -> float:
    heading, quantity = table.heading(column), _QUANTITIES[ours]
    scale = column_scale(heading, quantity, _kind(ours), given)
    if ours in UNITS and scale and not given and not math.isclose(scale, UNITS[ours][1]):
        stated = stated_unit(heading, quantity)
        same = [name for name, unit in UNITS.items() if unit == (UNITS[ours][0], scale)]
        right = shlex.quote(f"{same[0] if same else _kind(ours)}={column}")
        raise OpjouleError(
            f"--column {ours}=... takes values in {ours.rpartition('_')[2]}, but the heading "
            f"{heading!r} says {stated and stated.text}. Pass --column {right}, or overrule the "
            f"heading with --unit {_kind(ours)}=UNIT."
        )
    if scale or ours in UNITS:
        return scale or UNITS[ours][1]
    if ours not in _BARE:
        return 1.0
    if table.has_units(column, quantity):
        return math.nan  # among cells that have a unit, one that has none is no reading
    raise OpjouleError(
        f"{table.path}: the heading {heading!r} gives no unit. Say which it is, as in --unit "
        f"{ours}={'ms' if quantity == 'time' else 'mJ'}."
    )


def _outcome_columns(columns: Columns) -> dict[str, str]:
    """Two units of one outcome may both be there, provided that they agree."""
    chosen: dict[str, str] = {}
    theirs = columns.theirs
    for ours in (name for name in _OUTCOME_OF if name in theirs):
        if (first := chosen.setdefault(_OUTCOME_OF[ours], ours)) == ours:
            continue
        one, other = columns.values(first), columns.values(ours)
        apart = ((one - other).abs() > 0.01 * other.abs()) | (one.isna() & other.notna())
        if apart.any():
            choice = shlex.quote(f"{ours}={theirs[ours]}")
            raise OpjouleError(
                f"{columns.table.path}, line {apart.idxmax()}: {theirs[first]} and {theirs[ours]} "
                f"disagree. Choose one, as with --column {choice}."
            )
    return chosen


def _kind(ours: str) -> str:
    """Our name without its unit."""
    return _OUTCOME_OF[ours][:-2] if ours in _OUTCOME_OF else ours


def _plain(heading: str) -> str:
    """Our spelling of a heading such as "Energy (µJ)". A spoiled letter does not vanish."""
    text = heading.lower().replace("µ", "u").replace("μ", "u")
    return "_".join(re.findall(r"(?:[^\W_]|[?\ufffd])+", text.removesuffix("?")))
