"""The `.ppk2` file of Nordic's Power Profiler app, version 2.

It is a zip archive. `metadata.json` gives the rate, and `session.raw` has six bytes a sample: the
current in microamperes, then two bits for each of the eight digital pins. The layout is that of
`globals.ts`, `saveFileHandler.ts` and `bitConversion.ts` in NordicSemiconductor/pc-nrfconnect-ppk.
"""

import re
import zipfile
import zlib
from pathlib import Path

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from opjoule.common.errors import OpjouleError
from opjoule.traces.export import Export
from opjoule.traces.trace import steady_trace
from opjoule.traces.windows import marked_pulses

NAME = "Nordic PPK2"
FULL_RATE_HZ = 100e3
MAX_SAMPLES = 200_000_000
# Below the full rate, the app writes an exponential average whose time constant is one sample
# (`deviceActions.ts`). That moves 1 / (e - 1) of a sample out of a burst, which is 2% of this many.
_FEWEST_SMOOTHED = 30
_VERSION = 2
_SAMPLE = np.dtype([("current_ua", "<f4"), ("pins", ">u2")])  # the byte orders do differ
_WAS_HIGH = 0b10  # of a pin's two bits; the other says that it was low, and both may be set
_BLOCK_SAMPLES = 1 << 18
_MAX_METADATA_BYTES = 1_000_000


class _Recording(BaseModel):
    rate_hz: float = Field(alias="samplesPerSecond", ge=1e-3, le=1e7)


class _Metadata(BaseModel):
    metadata: _Recording
    version: int = Field(_VERSION, alias="formatVersion")


def read(path: Path, voltage_v: float | None, marker: str | None = None) -> Export:
    pin = re.fullmatch(r"d([0-7])(?: *= *([01]))?", (marker or "d0").strip().lower())
    if not pin:
        raise OpjouleError(f"--marker {marker}: {path} has the pins D0 to D7. Name one of them.")
    try:
        with zipfile.ZipFile(path) as archive:
            rate_hz = _rate_hz(path, archive)
            count = _count(path, archive)
            if voltage_v is None:
                raise OpjouleError(
                    f"{path} has current but no voltage. Give the supply's, as in --voltage 3.3."
                )
            power_w, high = np.empty(count), np.empty(count if marker else 0, bool)
            with archive.open("session.raw") as file:
                for start in range(0, count, _BLOCK_SAMPLES):
                    samples = np.frombuffer(file.read(_BLOCK_SAMPLES * _SAMPLE.itemsize), _SAMPLE)
                    block = slice(start, start + _BLOCK_SAMPLES)
                    power_w[block] = samples["current_ua"]
                    if marker:
                        high[block] = samples["pins"] >> 2 * int(pin[1]) & _WAS_HIGH
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, RuntimeError, ValueError) as error:
        cause = "its metadata.json has no rate" if isinstance(error, ValidationError) else error
        raise OpjouleError(
            f"{path} is not a whole Power Profiler session ({cause}). Save it again from the app."
        ) from error
    power_w *= voltage_v * 1e-6
    trace = steady_trace(power_w, rate_hz)
    marks = marked_pulses(trace, high != (pin[2] == "0"), marker) if marker else []
    return Export(NAME, trace, marks=marks, shortest_window_s=shortest_window_s(rate_hz))


def shortest_window_s(rate_hz: float) -> float:
    """The shortest window that the app's smoothing leaves whole, in its own file or its CSV."""
    return _FEWEST_SMOOTHED / rate_hz if rate_hz < 0.99 * FULL_RATE_HZ else 0.0


def _rate_hz(path: Path, archive: zipfile.ZipFile) -> float:
    with archive.open("metadata.json") as file:
        metadata = _Metadata.model_validate_json(file.read(_MAX_METADATA_BYTES))
    if metadata.version > _VERSION:
        raise OpjouleError(
            f"{path} is in version {metadata.version} of Power Profiler's format, and opjoule "
            f"knows version {_VERSION}. Export it as CSV."
        )
    return metadata.metadata.rate_hz


def _count(path: Path, archive: zipfile.ZipFile) -> int:
    count, rest = divmod(archive.getinfo("session.raw").file_size, _SAMPLE.itemsize)
    if rest or not count:
        raise ValueError("its samples are missing or cut short")
    if count > MAX_SAMPLES:
        raise OpjouleError(
            f"{path} holds {count:,} samples, and the limit is {MAX_SAMPLES:,}. Export a part."
        )
    return count
