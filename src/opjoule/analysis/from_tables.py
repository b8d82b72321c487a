"""Evidence from users' own tables: a row for each model, or for each trial."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from opjoule.analysis.columns import LABELS, Columns, open_table
from opjoule.analysis.evidence import (
    DESCRIPTION,
    OUTCOMES,
    PREDICTORS,
    UNIT,
    Evidence,
    LeftOut,
)
from opjoule.analysis.table_checks import check_groups, implausible
from opjoule.analysis.table_files import ModelFiles, model_names
from opjoule.common.cells import readings
from opjoule.common.errors import OpjouleError
from opjoule.common.files import sha256_file
from opjoule.common.options import listed
from opjoule.tabular.rows import cut_from
from opjoule.tabular.table import Where

MAX_MODELS = 5_000  # on one rig at one precision
MAX_FAMILIES = 200
MAX_CONDITIONS = 40  # rigs × precisions
_PLAUSIBLE = (1e-30, 1e30)

_PRECISIONS = {"float32": "fp32", "f32": "fp32", "float": "fp32", "i8": "int8"}
_APART = r"^(int|fp|float)[ _-](?=\d)"  # as in "INT-8"
_TRUE, _FALSE = {"true", "yes", "y", "1", "1.0", "simulated"}, {"false", "no", "n", "0", "0.0", ""}


@dataclass
class _Reading:
    rows: list[pd.DataFrame] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    files: ModelFiles = field(default_factory=ModelFiles)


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

    `names` maps our column names to the table's, and `predictors` lists further columns to try.
    `units` maps our names to their units, `where` chooses rows, and `pool` lists columns that may
    split them. A `file` column gives the operators, and each model's `path` and `sha256`.
    """
    reading = _Reading()
    opened = [
        open_table(Path(path), names or {}, predictors, units, where, needs_family)
        for path in paths
    ]
    tables = {sha256_file(each.table.path): each for each in opened}  # a copy adds nothing
    paths = [each.table.path for each in tables.values()]
    # Files of one name, such as pi/results.csv and esp/results.csv, are told apart by folder.
    apart = len({path.stem for path in paths}) < len(paths)
    labels = [f"{path.resolve().parent.name}/{path.name}" if apart else path.name for path in paths]
    for label, columns in zip(labels, tables.values(), strict=True):
        rig = "table" if len(paths) == 1 else label.removesuffix(Path(label).suffix)
        _read(columns, label, rig, pool, reading)
    rows = pd.concat(reading.rows, ignore_index=True)
    if rows[list(OUTCOMES)].isna().all(axis=None):
        causes = "".join(f"\n  {each.what}: {each.reason}" for each in reading.left_out[:5])
        raise OpjouleError(
            f"No row of {', '.join(map(str, paths))} can be used. Each needs a model, a family, "
            f"positive MACs or FLOPs, and a positive energy or latency.{causes}"
        )
    if "path" in rows:
        rows["model"] = rows["model"].where(
            rows["model"] != "", model_names(rows.dropna(subset="path"))
        )
    for label in LABELS:  # in whatever letter case, a name is spelled as it first was
        rows[label] = rows[label].groupby(rows[label].str.casefold()).transform("first")
    _refuse_beyond_limits(rows)
    known = tuple(name for name in (*PREDICTORS, *opened[0].extra) if name in rows)
    return [
        Evidence(
            models=_models(part, known),
            trials=part[[*UNIT, *OUTCOMES, "not_positive"]].assign(below_detection=False),
            simulated=bool(simulated),
            predictors=known,
            left_out=reading.left_out,
            notes=reading.notes + reading.files.notes + reading.warnings,
            warnings=reading.warnings,
            operators=reading.files.operators(part) if "path" in part else pd.DataFrame(),
            tables=dict(zip(labels, tables, strict=True)),
        )
        for simulated, part in rows.groupby("simulated")
    ]


def _read(
    columns: Columns, name: str, default_rig: str, pool: Collection[str], reading: _Reading
) -> None:
    table, rows = columns.table, _labels(columns, default_rig)
    named_by = "file" if "file" in columns else "model"
    names = rows["model"].where(rows["model"] != "", columns.text(named_by))

    def leave_out(faults: pd.Series, consequence: str = "") -> None:
        for line, fault in faults.items():
            what = f"line {line} ({names[line] or 'no name'})"
            reading.left_out.append(LeftOut(name, what, 1, fault + consequence))

    faults = [
        pd.Series(f"no {named_by} name", rows.index[columns.text(named_by) == ""]),
        pd.Series("no family", rows.index[rows["family"] == ""]),
        _failed_trials(columns),
    ]
    if "file" in columns:
        sound = rows.index.difference(pd.concat(faults).index)
        rows = _with_files(columns, rows, reading.files.describe(columns, sound), reading.warnings)
        faults.append(pd.Series("its file has no counted MACs", rows.index[rows["macs"] == 0]))
        written = columns.extra
    else:
        count = "macs" if "macs" in columns else "flops"
        faults.append(_faults(columns, count, columns.values(count)))
        written = tuple(ours for ours in (*PREDICTORS, *columns.extra) if ours in columns)
    unusable = pd.concat(faults)
    unusable = unusable[~unusable.index.duplicated()].sort_index()
    leave_out(unusable)
    rows = rows.drop(unusable.index)
    for predictor in written:
        # An empty cell is no fault: a model's other trials may give the value.
        given = columns.values(predictor)[rows.index][columns.text(predictor)[rows.index] != ""]
        unusable = _faults(columns, predictor, given)
        leave_out(unusable, ", so that value is left out")
        rows[predictor] = given.drop(unusable.index).reindex(rows.index)
    if "macs" not in rows:
        rows["macs"] = rows["flops"] / 2
        reading.notes.append(
            f"{name} has no macs, so its flops are read as 2 × MACs. If they count a "
            "multiply-accumulate once, pass --column macs=flops; slopes and errors stay the same."
        )
    if unread := columns.unread():
        reading.notes.append(f"{name}: these columns are not read: {', '.join(unread)}.")
    if "accuracy" in columns:
        rows["accuracy"] = columns.text("accuracy").map(_score).astype(float)
    rows["not_positive"] = False
    for outcome in OUTCOMES:
        rows[outcome] = float("nan")
        if column := columns.outcomes.get(outcome):
            values = columns.values(column)[rows.index]
            unusable = _faults(columns, column, values)
            leave_out(unusable, ", so that reading is left out")
            rows[outcome] = values.drop(unusable.index).reindex(rows.index)
            rows["not_positive"] |= (values <= 0) & (outcome == "energy_j")
    rows = rows[rows[list(OUTCOMES)].notna().any(axis="columns") | rows["not_positive"]]
    if len(rows):
        pooled = {table.columns[table.position(column)] for column in pool}
        named = rows.assign(model=names)
        reading.warnings += check_groups(columns, named, pooled) + implausible(columns, named)
        reading.notes += _notes(columns, named, pooled)
    if cut_from(table.path, table.separator) is not None:
        reading.warnings.append(f"The last line of {name} may be cut short. Check it.")
    reading.rows.append(rows.assign(place=[f"{name} line {line}" for line in rows.index]))


def _with_files(
    columns: Columns, rows: pd.DataFrame, files: pd.DataFrame, warnings: list[str]
) -> pd.DataFrame:
    """What a file says of itself replaces what the table says of it."""
    for ours in ("macs", "precision"):
        if ours not in columns:
            continue
        if ours == "macs":
            differs = (columns.values(ours)[files.index] / files[ours] - 1).abs() > 0.05
        else:
            differs = rows[ours][files.index] != files[ours]
        if differs.any():
            line = differs.idxmax()
            warnings.append(
                f"{columns.table.path.name}, line {line}: {ours} is "
                f"{columns.text(ours)[line]!r}, but the file has {files[ours][line]}. The files' "
                "own figures are used."
            )
    return rows.drop(columns="precision").join(files)


def _notes(columns: Columns, rows: pd.DataFrame, pooled: Collection[str]) -> list[str]:
    table, notes = columns.table, []
    models = rows.groupby([rows[key].str.casefold() for key in UNIT] + [rows["simulated"]]).ngroups
    if models < len(rows):
        notes.append(
            f"{table.path.name}: {len(rows):,} rows are read as trials of {models:,} models, "
            "counting each rig and precision apart. A model's value is the geometric mean of its "
            "trials."
        )
    if table.where:
        kept = " and ".join(
            f"{key} is {' or '.join(map(str, listed(v)))}" for key, v in table.where.items()
        )
        notes.append(f"{table.path.name}: only the rows where {kept} are read.")
    if pooled:
        notes.append(f"{table.path.name}: rows are pooled over {', '.join(sorted(pooled))}.")
    return notes


def _score(text: str) -> float | None:
    """An accuracy is at most 100, so a mark before three digits is the decimal one."""
    value = min(readings(text.rstrip("% ")).values(), default=None)
    return value / 100 if value and text.endswith("%") else value


def _labels(columns: Columns, default_rig: str) -> pd.DataFrame:
    rows = pd.DataFrame({label: columns.text(label) for label in LABELS})
    joined = rows["precision"].str.lower().str.replace(_APART, r"\1", regex=True)
    rows["precision"] = joined.replace(_PRECISIONS)
    if "family" not in columns:
        rows["family"] = columns.text("model" if "model" in columns else "file")
    rows["role"] = rows["role"].str.lower()
    for label, default in {"rig": default_rig, "precision": "unspecified", "task": "any"}.items():
        rows[label] = rows[label].replace("", default if label not in columns else "unspecified")
    rows["architecture"] = rows["architecture"].where(rows["architecture"] != "", rows["family"])
    marks = columns.text("simulated").str.lower()
    if len(unclear := marks[~marks.isin(_TRUE | _FALSE)]):
        raise OpjouleError(
            f"{columns.table.path}, line {unclear.index[0]}: simulated is {unclear.iloc[0]!r}. "
            "Write true or false."
        )
    return rows.assign(simulated=marks.isin(_TRUE))


def _failed_trials(columns: Columns) -> pd.Series:
    status = columns.text("status")
    failed = status[~status.str.lower().isin(["", "ok", "valid"])]
    return failed.map("status is {!r}, not ok".format)


def _faults(columns: Columns, column: str, values: pd.Series) -> pd.Series:
    """Why each unusable number is so, by line."""

    def explain(line: int) -> str:
        text, value = texts[line], values[line]
        if pd.isna(value):
            return f"{column} is {text!r}, not a number" if text else f"{column} is empty"
        kind = "zero" if value == 0 else "negative" if value < 0 else "beyond any real value"
        return f"{column} is {kind} ({text})"

    texts, lines = columns.text(column), values.index[~values.between(*_PLAUSIBLE)]
    return pd.Series([explain(line) for line in lines], lines, dtype=object)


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
