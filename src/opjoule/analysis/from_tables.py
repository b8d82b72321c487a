"""Evidence from users' results tables: a row for each model, or for each trial."""

import os
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from opjoule.analysis.evidence import DESCRIPTION, PREDICTORS, UNIT, Evidence, LeftOut
from opjoule.analysis.table_checks import check_groups, implausible
from opjoule.common.errors import OpjouleError
from opjoule.common.files import sha256_file
from opjoule.common.notices import Notice
from opjoule.common.options import listed
from opjoule.common.text import printable
from opjoule.common.units import OUTCOMES
from opjoule.graph.profile import Profile, profile_file
from opjoule.tabular.cells import readings
from opjoule.tabular.columns import Column, Columns, open_columns
from opjoule.tabular.headings import KNOWN, RESULT_COLUMNS, match, parse_heading
from opjoule.tabular.table import Where

MAX_BYTES = 20_000_000
MAX_LINES = 200_000
MAX_MODELS = 5_000  # on one rig at one precision
MAX_FAMILIES = 200
MAX_CONDITIONS = 40  # rigs × precisions
_PLAUSIBLE = (1e-30, 1e30)
_NAMED_FAULTS = 10

_LABELS = (*UNIT, *DESCRIPTION)
_OUTCOMES = {outcome[:-2]: outcome for outcome in OUTCOMES}  # by the name of its column
_PRECISIONS = {"float32": "fp32", "f32": "fp32", "float": "fp32", "i8": "int8"}
_PRECISION_SUFFIX = re.compile(r"[._-](fp32|float32|float|fp16|u?int8|int16|quant)$", re.I)
_BIT_WIDTHS = {2, 3, 4, 6, 8, 16, 32, 64}
_TRUE, _FALSE = {"true", "yes", "y", "1", "1.0", "simulated"}, {"false", "no", "n", "0", "0.0", ""}


def read_tables(
    paths: Sequence[Path],
    names: Mapping[str, str] | None = None,
    predictors: Sequence[str] = (),
    *,
    units: Mapping[str, str] | None = None,
    where: Where | None = None,
    pool: Collection[str] = (),
    needs_family: bool = True,
) -> list[Evidence]:
    """The measured rows, then the simulated ones, as far as there are any.

    `names`, `predictors`, `units`, `where` and `pool` are --column, --predictor and so on. A
    `file` column gives the operators, and each model's `path` and `sha256`. Without
    `needs_family`, a table may lack families, and each model is then its own.
    """
    needs = [("model", "file"), *[("family",)] * needs_family, tuple(_OUTCOMES)]
    flags: dict[str, Any] = {"column": names, "unit": units, "where": where}
    opened = [
        open_columns(Path(path), needs, offered=RESULT_COLUMNS, max_bytes=MAX_BYTES, **flags)
        for path in paths
    ]
    tables = {sha256_file(each.table.path): each for each in opened}  # a copy adds nothing
    paths = [each.table.path for each in tables.values()]
    # Files of one name, such as pi/results.csv and esp/results.csv, are told apart by folder.
    apart = len({path.stem for path in paths}) < len(paths)
    labels = [f"{path.resolve().parent.name}/{path.name}" if apart else path.name for path in paths]
    # A predictor of the user's own goes by its heading, as one word.
    own = {
        "_".join(re.findall(r"[^\W_]+", heading.lower())): heading
        for heading in predictors
        if not any(match(heading, ours) for ours in PREDICTORS)
    }
    reading, parts = _Reading(), []
    for label, columns in zip(labels, tables.values(), strict=True):
        rig = "table" if len(paths) == 1 else label.removesuffix(Path(label).suffix)
        parts.append(_Table(columns, own, label, reading).rows(rig, pool))
    rows = pd.concat(parts, ignore_index=True)
    if rows[list(OUTCOMES)].isna().all(axis=None):
        causes = "".join(f"\n  {each.what}: {each.reason}" for each in reading.left_out[:5])
        raise OpjouleError(
            f"No row of {', '.join(map(str, paths))} can be used. Each needs a model, "
            f"{'a family, ' * needs_family}positive MACs or FLOPs, and a positive energy or "
            f"latency.{causes}"
        )
    if "path" in rows:
        rows["model"] = rows["model"].mask(rows["model"] == "", _names(rows.dropna(subset="path")))
    for label, fallback in {"family": "model", "architecture": "family"}.items():
        rows[label] = rows[label].mask(rows[label] == "", rows[fallback])
    for label in _LABELS:  # in whatever letter case, a name is spelled as it first was
        rows[label] = rows[label].groupby(rows[label].str.casefold()).transform("first")
    _refuse_beyond_limits(rows)
    known = tuple(name for name in dict.fromkeys([*PREDICTORS, *own]) if name in rows)
    return [
        Evidence(
            models=_models(part, known),
            trials=part[[*UNIT, *OUTCOMES, "not_positive"]].assign(below_detection=False),
            simulated=bool(simulated),
            predictors=known,
            left_out=reading.left_out,
            notes=[*reading.notes, *reading.warnings],
            warnings=[*reading.warnings],
            operators=_operators(part, reading.profiles) if "path" in part else pd.DataFrame(),
            tables=dict(zip(labels, tables, strict=True)),
        )
        for simulated, part in rows.groupby("simulated")
    ]


@dataclass
class _Reading:
    """What all the tables add to. A file is profiled once, however many rows name it."""

    left_out: list[LeftOut] = field(default_factory=list)
    notes: list[Notice] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)
    profiles: dict[Path, Profile] = field(default_factory=dict)


class _Table:
    """One results table, on its way to rows in SI. Every series is indexed by line."""

    def __init__(
        self, columns: Columns, own: Mapping[str, str], name: str, reading: _Reading
    ) -> None:
        self._columns, self._table, self._name = columns, columns.table, name
        self._reading, self._own = reading, tuple(own)
        self._text, self._values = cache(self._read_text), cache(self._read_values)
        if self._table.count_lines() > MAX_LINES:
            raise OpjouleError(
                f"{self._table.path} has more than {MAX_LINES:,} lines. Split it, or give each "
                "model one row."
            )
        self._read = _columns_to_read(columns) | {
            ours: columns.column(ours, self._table.position(theirs)) for ours, theirs in own.items()
        }

    def rows(self, default_rig: str, pool: Collection[str]) -> pd.DataFrame:
        rows, read = self._labels(default_rig), self._read
        named_by = "file" if "file" in read else "model"
        status = self._text("status")
        faults = [
            pd.Series(f"no {named_by} name", rows.index[self._text(named_by) == ""]),
            pd.Series("no family", rows.index[(rows["family"] == "") & ("family" in read)]),
            status[~status.str.lower().isin(["", "ok", "valid"])].map(
                "status is {!r}, not ok".format
            ),
        ]
        if "file" in read:
            rows = self._with_files(rows, rows.index.difference(pd.concat(faults).index))
            faults.append(pd.Series("its file has no counted MACs", rows.index[rows["macs"] == 0]))
        else:
            faults.append(self._faults("macs" if "macs" in read else "flops", rows.index))
        unusable = pd.concat(faults)
        rows = rows.drop(self._leave_out(unusable[~unusable.index.duplicated()].sort_index()))
        for ours in self._own if "file" in read else (*PREDICTORS, *self._own):
            if ours in read:  # an empty cell is no fault: a model's other trials may give the value
                given = rows.index[self._text(ours)[rows.index] != ""]
                rows[ours] = self._usable(ours, given, "value").reindex(rows.index)
        if "macs" not in rows:
            rows["macs"] = rows["flops"] / 2
            self._note(
                "flops_halved",
                " has no macs, so its flops are read as 2 × MACs. If they count a multiply-"
                "accumulate once, pass --column macs=flops; slopes and errors stay the same.",
            )
        if unread := self._unread():
            self._note("unread_columns", f": these columns are not read: {', '.join(unread)}.")
        if "accuracy" in read:
            rows["accuracy"] = self._text("accuracy")[rows.index].map(_score).astype(float)
        for ours, outcome in _OUTCOMES.items():
            usable = self._usable(ours, rows.index, "reading") if ours in read else pd.Series()
            rows[outcome] = usable.reindex(rows.index).astype(float)
        rows["not_positive"] = "energy" in read and self._values("energy")[rows.index] <= 0
        rows = rows[rows[list(OUTCOMES)].notna().any(axis="columns") | rows["not_positive"]]
        if len(rows):
            self._check(rows.assign(model=self._row_names()[rows.index]), pool)
        return rows.assign(place=[f"{self._name} line {line}" for line in rows.index])

    def _labels(self, default_rig: str) -> pd.DataFrame:
        rows = pd.DataFrame({label: self._text(label) for label in _LABELS})
        joined = (
            rows["precision"]
            .str.lower()
            .str.replace(r"^(int|fp|float)[ _-](?=\d)", r"\1", regex=True)
        )
        rows["precision"], rows["role"] = joined.replace(_PRECISIONS), rows["role"].str.lower()
        for label, default in {
            "rig": default_rig,
            "precision": "unspecified",
            "task": "any",
        }.items():
            rows[label] = rows[label].replace("", "unspecified" if label in self._read else default)
        marks = self._text("simulated").str.lower()
        for line, mark in marks[~marks.isin(_TRUE | _FALSE)].items():
            raise OpjouleError(
                f"{self._table.path}, line {line}: simulated is {mark!r}. Write true or false."
            )
        return rows.assign(simulated=marks.isin(_TRUE))

    def _with_files(self, rows: pd.DataFrame, lines: pd.Index) -> pd.DataFrame:
        """Add each file's `path`, `sha256`, `precision` and counts, in place of the table's own."""
        names, described, faults = self._text("file")[lines], {}, []
        for line, name in names.drop_duplicates().items():
            try:
                described[name] = self._describe(name)
            except OpjouleError as error:
                faults.append(f"{self._table.path}, line {line}: {error}")
        if faults:
            more = [f"and {len(faults) - _NAMED_FAULTS:,} more"] * (len(faults) > _NAMED_FAULTS)
            raise OpjouleError("\n  ".join(faults[:_NAMED_FAULTS] + more))
        keys = None if described else ["path", "precision", "macs"]
        files = pd.DataFrame([described[name] for name in names], lines, keys)
        for ours in (ours for ours in ("macs", "precision") if ours in self._read):
            if ours == "macs":
                differs = (self._values(ours)[lines] / files[ours] - 1).abs() > 0.05
            else:
                differs = rows[ours][lines] != files[ours]
            for line in lines[differs][:1]:
                sentence = (
                    f"{self._name}, line {line}: {ours} is {self._text(ours)[line]!r}, but the "
                    f"file has {files[ours][line]}. The files' own figures are used."
                )
                self._reading.warnings.append(Notice("file_differs", sentence, column=ours))
        return rows.drop(columns="precision").join(files)

    def _describe(self, name: str) -> dict[str, Any]:
        # A table that was typed on Windows names its folders with backslashes.
        path = Path(os.path.abspath(self._table.path.parent / name.replace("\\", "/")))  # noqa: PTH100
        profiles = self._reading.profiles
        if path not in profiles:
            if not os.path.isfile(path):  # noqa: PTH113, as pathlib raises on too long a name
                raise OpjouleError(
                    f"there is no file {printable(path)}. Give its path from the table's folder."
                )
            profiles[path] = profile_file(path)
            self._reading.notes += [
                Notice(each.code, f"{printable(path.name)}: {each}.", **each.fields)
                for each in profiles[path].caveats()
            ]
        marks = {"path": path, "sha256": sha256_file(path), "precision": profiles[path].precision}
        return marks | profiles[path].totals

    def _check(self, rows: pd.DataFrame, pool: Collection[str]) -> None:
        table, warnings = self._table, self._reading.warnings
        pooled = {table.columns[table.position(column)] for column in pool}
        unread = [name for name in self._unread() if table.columns.count(name) == 1]
        warnings += check_groups(table, rows, [c for c in unread if c not in pooled], self._read)
        warnings += implausible(table, rows, unread)
        if table.cut_from() is not None:
            warnings.append(
                Notice("cut_short", f"The last line of {self._name} may be cut short. Check it.")
            )
        keys = [*(rows[key].str.casefold() for key in UNIT), rows["simulated"]]
        if (models := rows.groupby(keys).ngroups) < len(rows):
            self._note(
                "trials",
                f": {len(rows):,} rows are read as trials of {models:,} models, counting each rig "
                "and precision apart. A model's value is the geometric mean of its trials.",
            )
        if kept := [f"{k} is {' or '.join(map(str, listed(v)))}" for k, v in table.where.items()]:
            self._note("where", f": only the rows where {' and '.join(kept)} are read.")
        if pooled:
            self._note("pooled", f": rows are pooled over {', '.join(sorted(pooled))}.")

    def _usable(self, ours: str, lines: pd.Index, what: str) -> pd.Series:
        unusable = self._leave_out(self._faults(ours, lines) + f", so that {what} is left out")
        return self._values(ours)[lines].drop(unusable)

    def _faults(self, ours: str, lines: pd.Index) -> pd.Series:
        """Why each unusable number is so."""
        name, texts, values = self._read[ours].name, self._text(ours), self._values(ours)[lines]

        def explain(text: str, value: float) -> str:
            if pd.isna(value):
                return f"{name} is {text!r}, not a number" if text else f"{name} is empty"
            kind = "zero" if value == 0 else "negative" if value < 0 else "beyond any real value"
            return f"{name} is {kind} ({text})"

        bad = values[~values.between(*_PLAUSIBLE)]
        return pd.Series([*map(explain, texts[bad.index], bad)], bad.index, dtype=object)

    def _leave_out(self, faults: pd.Series) -> pd.Index:
        names = self._row_names()[faults.index] if len(faults) else []
        self._reading.left_out += [
            LeftOut(self._name, f"line {line} ({name or 'no name'})", 1, fault)
            for (line, fault), name in zip(faults.items(), names, strict=True)
        ]
        return faults.index

    def _note(self, code: str, after_name: str) -> None:
        self._reading.notes.append(Notice(code, self._name + after_name))

    def _row_names(self) -> pd.Series:
        models = self._text("model")
        return models.mask(models == "", self._text("file"))

    def _read_text(self, ours: str) -> pd.Series:
        """Empty text where the table has no such column."""
        if ours not in self._read:
            return pd.Series("", self._table.cells.index, dtype=str)
        return self._table.text(self._read[ours].name)

    def _read_values(self, ours: str) -> pd.Series:
        return self._columns.numbers(self._read[ours])

    def _unread(self) -> list[str]:
        read = {self._table.columns[at] for each in self._read.values() for at in each.positions}
        return [name for name in self._table.columns if name and name not in read]


def _columns_to_read(columns: Columns) -> dict[str, Column]:
    """By our name, the columns that the user names, and those that bear out their headings."""
    table, chosen = columns.table, columns.chosen
    read = {
        ours: column
        for ours in RESULT_COLUMNS
        if ours in chosen or not (ours == "accuracy" or (ours == "macs" and "flops" in chosen))
        if (column := columns.find(ours))
    }
    for position in columns.matches("accuracy"):  # among results, "score" may be anything
        if parse_heading(table.columns[position]).words == ("accuracy",):
            read.setdefault("accuracy", columns.column("accuracy", position))
    if "precision" in read.keys() - chosen.keys() and _holds_scores(
        table.head[read["precision"].position]
    ):
        del read["precision"]
    counted = bool(read.keys() & {"macs", "flops"})
    if "file" in read.keys() - chosen.keys() and counted and "model" in read:
        # Beside a table's own counts, a `file` column may as well name each row's log.
        names = [name for name in columns.text("file") if name.lower().endswith(".tflite")]
        if not any((table.path.parent / name).is_file() for name in names):
            del read["file"]
    if not (counted or "file" in read):
        columns.require("macs", "flops", "file")
    # "Latency (cycles)" need not stop a table that has another outcome.
    if any(read[ours].scale for ours in _OUTCOMES if ours in read):
        needed = {*chosen, "macs", "flops"}
        read = {k: c for k, c in read.items() if c.scale or c.heading.spoiled or k in needed}
    for ours in {"macs", "flops"} & read.keys() - columns.units.keys():
        counts = columns.numbers(read[ours], table.head).dropna()
        if counts.median() < 1000 and (counts % 1 > 0).mean() > 0.5:  # they are in millions, or so
            read[ours] = replace(read[ours], scale=None)
    columns.require_units(read.values())
    if unused := columns.units.keys() - {ours for ours in read if KNOWN[ours].quantity}:
        raise OpjouleError(
            f"--unit {min(unused)}=...: {table.path} has no such quantity. Put opjoule's name for "
            f"the column first, one of {', '.join(ours for ours in read if KNOWN[ours].quantity)}."
        )
    return read


def _holds_scores(cells: pd.Series) -> bool:
    """Whether a column `precision` is a classifier's score, and names no number format."""
    starts = [re.split(r"[^\d.,]", cell)[0] for cell in cells if re.search(r"\d", cell)]
    numbers = [readings(start).values() for start in starts]
    return sum(bool(each) and _BIT_WIDTHS.isdisjoint(each) for each in numbers) > len(numbers) / 2


def _score(text: str) -> float | None:
    """An accuracy is at most 100, so a mark before three digits is the decimal one."""
    value = min(readings(text.rstrip("% ")).values(), default=None)
    return value / 100 if value and text.endswith("%") else value


def _names(files: pd.DataFrame) -> pd.Series:
    """Each file's stem less its precision, so that net.fp32 and net.int8 are one model.

    Different files of one stem and precision keep their whole names and their folders.
    """
    distinct = files.drop_duplicates("path")
    stems = {path: _PRECISION_SUFFIX.sub("", path.stem) for path in distinct["path"]}
    keys = {row.path: (stems[row.path].casefold(), row.precision) for row in distinct.itertuples()}
    versions = Counter(key for key, _ in {*zip(keys.values(), distinct["sha256"], strict=True)})
    clashing = [path for path in stems if versions[keys[path]] > 1]
    for path in clashing:
        root = os.path.commonpath([other.parent for other in clashing if keys[other] == keys[path]])
        stems[path] = path.relative_to(root).with_suffix("").as_posix()
    return files["path"].map(stems)


def _operators(rows: pd.DataFrame, profiles: Mapping[Path, Profile]) -> pd.DataFrame:
    """A row per operator of each model and precision, as a campaign keeps them."""
    files = rows.dropna(subset="path").drop_duplicates(["model", "precision", "sha256"])
    for row in files[files.duplicated(["model", "precision"])].itertuples():
        raise OpjouleError(
            f"{row.place}: {row.model} is another {row.precision} file on an earlier line. Give "
            "different files different names."
        )
    return pd.DataFrame(
        {"model": file.model, "precision": file.precision, **step}
        for file in files.itertuples()
        for step in profiles[file.path].operator_rows()
    )


def _models(rows: pd.DataFrame, predictors: tuple[str, ...]) -> pd.DataFrame:
    described = [*DESCRIPTION, *predictors]
    groups = rows.groupby(UNIT)
    first = groups[described].transform("first")
    for column in described:
        if len(clashes := rows[rows[column].notna() & (rows[column] != first[column])]):
            row = clashes.iloc[0]
            here, earlier = (
                str(value).removesuffix(".0") for value in (row[column], first[column][row.name])
            )
            raise OpjouleError(
                f"{row['place']}: {row['model']} has {column} {here}, but {earlier} on an earlier "
                "line. Give different models different names, or tell the rows apart with a rig "
                "or precision column."
            )
    carried = {"path": "first", "sha256": "first", "accuracy": "mean"}
    ways = dict.fromkeys(described, "first") | {k: way for k, way in carried.items() if k in rows}
    return groups.agg(ways).reset_index()


def _refuse_beyond_limits(rows: pd.DataFrame) -> None:
    models = rows.groupby(["rig", "precision"])["model"].nunique()
    for count, limit, what in [
        (len(models), MAX_CONDITIONS, "combinations of rig and precision"),
        (rows["family"].nunique(), MAX_FAMILIES, "families"),
        (models.max(), MAX_MODELS, "models on one rig at one precision"),
    ]:
        if count > limit:
            raise OpjouleError(
                f"The table has {count:,} {what}, and the limit is {limit:,}. Check that the "
                "right columns are read, or analyse it in parts."
            )
