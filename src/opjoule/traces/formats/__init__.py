"""Other meters' exports, one module to a format."""

import math
import re
from pathlib import Path

from opjoule.common.errors import OpjouleError
from opjoule.common.notices import Notice
from opjoule.traces.export import Export, Options
from opjoule.traces.faults import mark_frozen
from opjoule.traces.formats import eembc, mlcommons, ppk2

_JSON_OBJECTS = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"')
_NATIVE_FILES = {".jls": "Joulescope UI's own format", ".ppk": "Power Profiler's old format"}


def read_export(path: Path, options: Options) -> Export:
    """Read a meter's export of any known format."""
    suffix = path.suffix.lower()
    if not path.is_file():
        raise OpjouleError(
            f"{path} {'is a folder or a pipe' if path.exists() else 'does not exist'}. Name a "
            "saved trace, such as a .csv, .ppk2, results.json or trace1-energy.bin."
        )
    if suffix in _NATIVE_FILES:
        raise OpjouleError(f"{path} is {_NATIVE_FILES[suffix]}. Export it as CSV.")
    with path.open("rb") as file:
        start = file.read(256)
    unused: dict[str, object] = {
        "--max-gap": options.max_gap_s,
        "--column": options.column,
        "--unit": options.unit,
    }
    unused |= {"--where": options.where, "--pool": options.pool}
    if suffix == ".ppk2":
        export = ppk2.read(path, options.voltage_v, options.marker)
    elif (
        (binary := start.startswith(eembc.SIGNATURE))
        or suffix == ".json"
        or _JSON_OBJECTS.match(start)
    ):
        if options.marker:
            raise OpjouleError(
                f"{path} has no columns, and marks its own windows. Leave out --marker."
            )
        export = eembc.read(path) if binary else mlcommons.read(path, options.rate_hz)
        unused["--voltage"] = options.voltage_v
    else:
        from opjoule.traces.formats import csv  # only CSV pays for importing pandas

        return csv.read(path, options)
    trace = export.trace
    if options.rate_hz and not math.isclose(trace.step_s * options.rate_hz or 1, 1, rel_tol=0.01):
        raise OpjouleError(
            f"{path} says that it was sampled at {1 / trace.step_s:g} Hz. Leave out --rate."
        )
    if flags := ", ".join(sorted(flag for flag, value in unused.items() if value)):
        export.warnings.append(
            Notice("unused_flag", f"These flags are for CSV, and are unused: {flags}.")
        )
    if not options.trust_readings:
        export.warnings.extend(mark_frozen(trace.time_s, trace.power_w))
    return export
