"""A campaign's tables: their columns, and how a damaged one is read."""

import csv
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from opjoule.common.errors import OpjouleError
from opjoule.common.tables import read_own_table
from opjoule.records.migrate import LATER_COLUMNS, upgrade_table
from opjoule.records.untrusted import is_plain_name

# fmt: off
# A new column goes into migrate.LATER_COLUMNS too.
# A flag stands last, so that a row which was cut off anywhere can be told from a whole one.
_PROTOCOL = (
    "active_s", "idle_s", "net_power_w", "active_power_w", "idle_power_w", "voltage_v",
    "temperature_c", "frequency_hz", "throttled", "throttle_word", "load",
    "governor", "inference_core", "logger_core", "active_poll_hz", "idle_poll_hz", "read_errors",
    "status", "reason", "detail", "started_utc", "trace",
    "idle_before_start_s", "idle_before_end_s", "active_start_s", "active_end_s",
    "idle_after_start_s", "idle_after_end_s", "simulated",
)
COLUMNS = {
    "models": (
        "model", "family", "architecture", "task", "role", "precision", "standin", "sha256",
        "shapes", "bank_sha256", "replicate_of", "layer_of", "layer_step", "layer_name",
        "layer_inputs",
    ),
    "operators": ("model", "precision"),
    "suitability": ("model", "precision", "deployed", "reason", "detail", "arena_bytes"),
    "trials": (
        "repetition", "order", "model", "family", "precision", "rig", "inferences", "examples",
        "latency_s", "mean_latency_s", "bursts", "quiet_bursts", "energy_j", "gross_energy_j",
        "below_detection", "copy_s", "runtime", "delegate", "delegated_share", "threads",
        "placement", *_PROTOCOL,
    ),
    "shams": ("repetition", "order", "rig", *_PROTOCOL),
}
_FLAGS = {
    "standin", "counted", "shapes_known", "deployed", "below_detection", "throttled", "simulated",
}
# With a unit at the end of its name, a column holds numbers too.
_NUMBERS = {
    "repetition", "order", "inferences", "examples", "threads", "read_errors", "macs", "flops",
    "bops", "parameters", "byte_access_proxy", "arithmetic_intensity", "step", "positions",
    "channels", "depth", "taps", "groups", "bursts", "load", "delegated_share", "layer_step",
    "layer_inputs", "repeats", "quiet_bursts",
}
_UNITS = ("_s", "_j", "_w", "_v", "_c", "_hz", "_bytes", "_elements")
# fmt: on
GROWING = ("suitability", "trials", "shams")  # by a row at a time, so that the last can be torn
_NEVER_EMPTY = {"model", "precision", "deployed", "status"}
_RESTORE = (
    "If a spreadsheet saved it, that may have changed its separators and numbers. Restore the "
    "campaign from your copy or with `dvc checkout`."
)


class Table(NamedTuple):
    rows: pd.DataFrame  # the sound ones
    torn: bool = False  # the file was cut off, and its last row is left out


def read_table(path: Path, *, required: bool) -> Table:
    """The table that the file's name stands for. One that is not `required` may be absent."""
    columns = COLUMNS[path.stem]
    if not path.is_file():
        if required:
            raise OpjouleError(f"{path} is missing. {_RESTORE}")
        return Table(pd.DataFrame(columns=columns))
    content = path.read_bytes()
    whole = _whole_rows(content)
    torn = whole != content or not content
    if torn and path.stem not in GROWING:
        raise OpjouleError(f"{path} is cut off. {_RESTORE}")
    table = read_own_table(path, whole) if whole else pd.DataFrame(columns=columns)
    absent = [column for column in columns if column not in table]
    if needed := [column for column in absent if column not in LATER_COLUMNS]:
        raise OpjouleError(f"{path} has no column {needed[0]}. {_RESTORE}")
    rows = _checked(table, path).reindex(columns=[*table, *absent])
    return Table(upgrade_table(path.stem, rows), torn)


def _whole_rows(content: bytes) -> bytes:
    """Without a last row that a power cut tore, or the zeros that one can leave after it."""
    lines = content.rstrip(b"\0").splitlines(keepends=True)
    reader = csv.reader(line.decode("latin-1") for line in lines)
    try:
        rows = [(cells, reader.line_num) for cells in reader]
    except csv.Error:
        return content  # the table's reader says what is wrong
    if not rows:
        return b""
    (header, _), (last, _) = rows[0], rows[-1]
    ended = lines[-1].endswith((b"\n", b"\r"))  # a spreadsheet may leave a whole row unended
    if len(rows) == 1:
        return b"".join(lines) if ended or header[-1] in ("simulated", "arena_bytes") else b""
    flag_cut = header[-1:] == ["simulated"] and "".join(last[-1:]).lower() not in ("true", "false")
    torn = any(last) and (len(last) < len(header) or (flag_cut and not ended))
    return b"".join(lines[: rows[-2][1]] if torn else lines)


def _checked(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Drop the empty rows that a spreadsheet adds, and refuse a cell of the wrong kind."""
    if (empty := table.isna().all(axis="columns")).any():  # they made floats of the integers
        table = table[~empty].apply(_whole_again)
    for column, cells in table.items():
        if column in _FLAGS:
            needed, sound = "True or False", cells.astype(str).str.lower().isin(["true", "false"])
        elif column in _NUMBERS or column.endswith(_UNITS):
            needed, sound = "a number", np.isfinite(pd.to_numeric(cells, errors="coerce"))
        elif column == "status":
            needed, sound = "ok or invalid", cells.isin(["ok", "invalid"])
        elif column == "trace":
            needed, sound = "the name of a file in traces/", cells.map(is_plain_name).astype(bool)
        elif column in _NEVER_EMPTY:
            needed, sound = "a name", cells.map(type).eq(str)
        else:
            continue
        wrong = ~sound if column in _NEVER_EMPTY else ~sound & cells.notna()
        if wrong.any():
            row = wrong.idxmax()
            found = "nothing" if pd.isna(cells[row]) else repr(str(cells[row]))
            raise OpjouleError(
                f"{path} has {found} in {column}, row {row + 2}, where {needed} belongs. "
                + _RESTORE
            )
    return table.reset_index(drop=True).infer_objects()


def _whole_again(cells: pd.Series) -> pd.Series:
    whole = cells.dtype.kind == "f" and ((cells % 1 == 0) & (cells.abs() < 2**53)).all()
    return cells.astype(int) if whole else cells
