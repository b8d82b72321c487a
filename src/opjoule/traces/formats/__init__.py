"""Other meters' exports, one module to a format."""

import math
import re

from opjoule.common.errors import OpjouleError
from opjoule.common.notices import Notice
from opjoule.traces.export import Export, Options
from opjoule.traces.faults import mark_frozen
from opjoule.traces.formats import eembc, mlcommons, ppk2

_JSON_OBJECTS = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"')
_CSV_OPTIONS = ("column", "marker", "max_gap", "pool", "unit", "voltage", "where")
_NATIVE_FILES = {".jls": "Joulescope UI's own format", ".ppk": "Power Profiler's old format"}


def read_export(options: Options) -> Export:
    """Read a meter's export of any known format."""
    path, suffix = options.trace, options.trace.suffix.lower()
    if not path.is_file():
        raise OpjouleError(
            f"{path} {'is a folder or a pipe' if path.exists() else 'does not exist'}. Name a "
            "saved trace, such as a .csv, .ppk2, results.json or trace1-energy.bin."
        )
    if suffix in _NATIVE_FILES:
        raise OpjouleError(f"{path} is {_NATIVE_FILES[suffix]}. Export it as CSV.")
    with path.open("rb") as file:
        start = file.read(256)
    if suffix == ".ppk2":
        export, used = ppk2.read(path, options.voltage, options.marker), {"voltage", "marker"}
    elif start.startswith(eembc.SIGNATURE):
        export, used = eembc.read(path), set()
    elif suffix == ".json" or _JSON_OBJECTS.match(start):
        export, used = mlcommons.read(path, options.rate), set()
    else:
        from opjoule.traces.formats import csv  # only CSV pays for importing pandas

        return csv.read(path, options)
    trace, unused = (
        export.trace,
        [name for name in _CSV_OPTIONS if name not in used and getattr(options, name)],
    )
    if options.rate and not math.isclose(trace.step_s * options.rate or 1, 1, rel_tol=0.01):
        raise OpjouleError(f"{path} was sampled at {1 / trace.step_s:g} Hz. Leave out --rate.")
    if "marker" in unused:
        raise OpjouleError(f"{path} has no columns, and marks its own windows. Leave out --marker.")
    if flags := ", ".join(f"--{name.replace('_', '-')}" for name in unused):
        export.warnings.append(Notice("unused_flag", f"These flags are for CSV: {flags}."))
    if not options.trust_readings:
        export.warnings.extend(mark_frozen(trace.time_s, trace.power_w))
    return export
