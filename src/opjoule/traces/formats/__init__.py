"""Other meters' exports, one module to a format."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from opjoule.common.errors import OpjouleError
from opjoule.traces.export import Export
from opjoule.traces.formats import eembc, mlcommons, ppk2
from opjoule.traces.formats.options import Options

_JSON_OBJECTS = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"')
_NATIVE_FILES = {".jls": "Joulescope UI's own format", ".ppk": "Power Profiler's old format"}


def read_export(
    path: Path,
    *,
    voltage_v: float | None = None,
    max_gap_s: float | None = None,
    columns: Mapping[str, str] | None = None,
    **others: Any,
) -> Export:
    """Read an export of any known format. The keywords are the fields of `Options`."""
    options = Options(voltage_v, max_gap_s, columns=columns or {}, **others)
    suffix = path.suffix.lower()
    if path.is_dir():
        raise OpjouleError(
            f"{path} is a folder. Name the trace in it: a .csv, results.json or trace1-energy.bin."
        )
    if suffix in _NATIVE_FILES:
        raise OpjouleError(f"{path} is {_NATIVE_FILES[suffix]}. Export it as CSV.")
    with path.open("rb") as file:
        start = file.read(256)
    used = {"--rate"}
    if suffix == ".ppk2":
        export = ppk2.read(path, voltage_v, options.marker)
        used |= {"--voltage", "--marker"}
    elif start.startswith(eembc.SIGNATURE):
        export = eembc.read(path)
    elif suffix == ".json" or _JSON_OBJECTS.match(start):
        export = mlcommons.read(path, options.rate_hz)
    else:
        from opjoule.traces.formats import csv_trace  # only CSV pays for importing pandas

        return csv_trace.read_with(path, options)
    rate_hz = len(export.trace.time_s) / (export.trace.end_s or math.inf)
    if options.rate_hz and not math.isclose(rate_hz, options.rate_hz, rel_tol=0.01):
        raise OpjouleError(f"{path} says that it was sampled at {rate_hz:g} Hz. Leave out --rate.")
    if "--marker" in (unused := options.flags() - used):
        raise OpjouleError(f"{path} has no columns, and marks its own windows. Leave out --marker.")
    if unused:
        export.warnings.append(
            f"These flags are for CSV, and are unused: {', '.join(sorted(unused))}."
        )
    return export
