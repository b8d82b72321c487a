"""EEMBC EnergyRunner: `trace1-energy.bin`, with `trace1-timestamps.json` and `log.txt` beside it.

Three clocks time a session: the meter's samples, the IO Manager's timestamps and the host's log.
A meter that slips in extra samples stretches the trace against the other two
(eembc/energyrunner#24), and every window then falls on the wrong samples.
"""

import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import FiniteFloat, TypeAdapter

from opjoule.common.errors import OpjouleError
from opjoule.common.files import refuse_if_larger
from opjoule.common.notices import Notice
from opjoule.traces.export import ActiveWindow, Export
from opjoule.traces.trace import Trace, steady_trace

SIGNATURE = b"\xf1"
MAX_BYTES = 500_000_000
# The runner stops the meter about 2 s after the last timestamp. Known stretches are 1.33× and 2×.
_LONGEST_TAIL_S, _LONGEST_TAIL_SHARE = 3.0, 0.2
# Slack against the host's log: the meter takes a second to stop, a serial line far less to speak.
_TRACE_SLACK_S, _RUN_SLACK_S, _SLACK_SHARE = 2.0, 0.1, 0.01
_LOGGED_EVENT = re.compile(r"^(\d+\.\d+) .*m-(trace\[\w+\]|infer-start-(\d+)|infer-done)", re.M)


@dataclass(frozen=True)
class _HostLog:
    trace_s: float
    runs: list[tuple[float, int]]  # duration_s, inferences


def read(path: Path) -> Export:
    trace = _read_trace(path)
    name = path.stem.removesuffix("-energy")
    stamps_path = path.with_name(f"{name}-timestamps.json")
    stamps_s = _read_timestamps(stamps_path) if stamps_path.exists() else []
    log = _read_log(path.with_name("log.txt"), name)
    _refuse_if_stretched(path, trace, stamps_s, log)
    windows = list(zip(stamps_s[1::2], stamps_s[2::2], strict=True))
    runs, warnings = [ActiveWindow(*window) for window in windows], []
    if not windows:
        warnings.append(
            Notice("no_timestamps", f"No {stamps_path.name} beside the trace marks any window.")
        )
    elif log is None:
        warnings.append(
            Notice("no_log", "No log.txt of this trace is beside it to check the windows against.")
        )
    elif len(log.runs) != len(windows):
        raise OpjouleError(
            f"{stamps_path} marks {len(windows)} windows, but log.txt has {len(log.runs)} runs. "
            "Keep each session's files together; if they are, check the timestamp wire."
        )
    else:
        runs = [_checked_run(*window, *run) for window, run in zip(windows, log.runs, strict=True)]
    return Export("EEMBC EnergyRunner", trace, runs, warnings)


def _read_trace(path: Path) -> Trace:
    """After the signature come float32 values: the sample rate, then microjoules per sample."""
    refuse_if_larger(path, MAX_BYTES)
    values = np.fromfile(path, dtype="<f4", offset=len(SIGNATURE))
    whole = path.stat().st_size == len(SIGNATURE) + values.nbytes
    if not whole or len(values) < 2 or not 1 <= values[0] <= 1e7:
        raise OpjouleError(
            f"{path} begins like an EnergyRunner trace, but is cut short or has no sample rate. "
            "Copy it again from the session's folder."
        )
    rate_hz, power_w = float(values[0]), np.multiply(values[1:], 1e-6, dtype=np.float64)
    del values
    power_w *= rate_hz
    return steady_trace(power_w, rate_hz)


def _read_timestamps(path: Path) -> list[float]:
    """The first marks the session's start, and each later pair a window."""
    refuse_if_larger(path, MAX_BYTES)
    try:
        stamps_s = TypeAdapter(list[FiniteFloat]).validate_json(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise OpjouleError(
            f"{path} is not a JSON list of seconds. Copy it again from the session's folder."
        ) from error
    if stamps_s != sorted(stamps_s):
        raise OpjouleError(f"The timestamps in {path} go backwards. Record the session again.")
    if stamps_s and len(stamps_s) % 2 == 0:
        raise OpjouleError(
            f"{path} has {len(stamps_s)} timestamps, where a session has one and then two for "
            "each window. Check the timestamp wire, or move that file away and give --window."
        )
    return stamps_s


def _read_log(path: Path, trace_name: str) -> _HostLog | None:
    if not path.exists():
        return None
    refuse_if_larger(path, MAX_BYTES)
    # Only ASCII is sought, and a Windows user's name may be in any encoding.
    _, _, text = path.read_text("ascii", "replace").partition(f'"emon trace on {trace_name}"')
    runs, trace_start_s, run_start_s, inferences = [], math.nan, math.nan, 0
    for logged, event, count in _LOGGED_EVENT.findall(text):
        if event == "trace[on]":
            trace_start_s = float(logged)
        elif count:
            run_start_s, inferences = float(logged), int(count)
        elif event == "infer-done" and inferences:
            runs.append((float(logged) - run_start_s, inferences))
        elif event == "trace[off]" and runs and not math.isnan(trace_start_s):
            return _HostLog(float(logged) - trace_start_s, runs)
    return None


def _refuse_if_stretched(
    path: Path, trace: Trace, stamps_s: list[float], log: _HostLog | None
) -> None:
    last_s = max(stamps_s, default=0.0)
    long_tail = trace.end_s - last_s > _LONGEST_TAIL_S + _LONGEST_TAIL_SHARE * last_s
    if log and not _agree(trace.end_s, log.trace_s, _TRACE_SLACK_S):
        other_clock = f"log.txt says that the meter ran for {log.trace_s:.1f} s"
    elif last_s > trace.end_s or (log is None and len(stamps_s) > 1 and long_tail):
        other_clock = f"its last timestamp is at {last_s:.1f} s"
    else:
        return
    raise OpjouleError(
        f"{path} lasts {trace.end_s:.1f} s, but {other_clock}. The trace is stretched or cut "
        "short against its timestamps, so no window can be trusted. Record it again, with "
        "EnergyRunner 3.1.0 or later."
    )


def _checked_run(start_s: float, end_s: float, logged_s: float, inferences: int) -> ActiveWindow:
    if _agree(end_s - start_s, logged_s, _RUN_SLACK_S):
        return ActiveWindow(start_s, end_s, inferences)
    fault = f"Its timestamps span {end_s - start_s:.3f} s, but log.txt says {logged_s:.3f} s."
    return ActiveWindow(start_s, end_s, inferences, fault)


def _agree(measured_s: float, logged_s: float, slack_s: float) -> bool:
    return abs(measured_s - logged_s) <= slack_s + _SLACK_SHARE * logged_s
