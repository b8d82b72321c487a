"""Exports with a known answer: 0.1 W at idle, and 0.3 W while 100 inferences take 10 s."""

import json

import numpy as np

GROSS_J, NET_J = 0.03, 0.02
RUN_STARTS_S = (2, 14, 26)


def power_w(time_s, starts_s=RUN_STARTS_S):
    """The mean of the interval that ends at each time."""
    running = [(time_s > start_s + 1e-9) & (time_s < start_s + 10 + 1e-9) for start_s in starts_s]
    return 0.1 + 0.2 * np.any(running, axis=0)


def energyrunner(folder, stretch=1.0, stamps_s=None, log=True):
    rate_hz, length_s = 100, 38
    time_s = np.arange(1, round(length_s * rate_hz * stretch) + 1) / rate_hz / stretch
    values = np.array([rate_hz, *power_w(time_s) / rate_hz * 1e6], dtype="<f4")
    path = folder / "trace1-energy.bin"
    path.write_bytes(b"\xf1" + values.tobytes())
    edges_s = [start_s + offset_s for start_s in RUN_STARTS_S for offset_s in (0, 10)]
    (folder / "trace1-timestamps.json").write_text(json.dumps(stamps_s or [0.02, *edges_s]))
    if log:
        events = [(0, 'parser: Command "emon trace on trace1"'), (0.02, "emon: m-trace[on]")]
        for start_s in RUN_STARTS_S:
            events += [(start_s, "io: [dut]: m-infer-start-100")]
            events += [(start_s + 10.02, "io: [dut]: m-infer-done")]
        events += [(length_s - 0.7, "emon: m-trace[off]")]
        lines = [f"{100 + at_s:09.3f} {text}\r\n" for at_s, text in events]
        (folder / "log.txt").write_bytes(b"C:\\Users\\Ren\xe9\r\n" + "".join(lines).encode())
    return path


def runner_trial():
    return {
        "infer": {"iterations": 100, "warmups": 5},
        "power": {
            "samples": (power_w(np.arange(1, 12_001) / 1000, [1]) / 1000).tolist(),
            "timestamps": [["07", 3], ["08", 1000], ["09", 11_000]],
        },
        "mode": "e",
    }


def csv_lines(header, row, step_s=0.5):
    """`row` writes one line from a time, its power and the energy so far."""
    time_s = np.arange(round(38 / step_s) + 1) * step_s
    powers_w = power_w(time_s)
    so_far_j = (powers_w.cumsum() - powers_w[0]) * step_s
    return [header, *map(row, time_s.tolist(), powers_w.tolist(), so_far_j.tolist())]


def joulescope_lines(clock=lambda t: f"{t:.1f}"):
    # Current and voltage vary together, so the product of their means is not the mean power.
    return csv_lines(
        "#time,current,voltage,power,charge,energy",
        lambda t, p, e: f"{clock(t)},{p / 4.9:g},5,{p:g},{e / 5:g},{e:g}",
    )


def codes(result):
    return [warning.code for warning in result.warnings]


def save(folder, lines):
    path = folder / "trace.csv"
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path
