"""Ten times the samples in a trace must take at most 12 times as long, in little memory.

Every reading has a fresh process, as the command does: read again in one process, a small trace
reuses memory that a large one must fetch from the system. Imports are not timed. Times are median
CPU seconds of alternating runs. A trace needs 16 bytes a sample, for time and power. Needs Linux.

    python -m benchmarks.trace_scaling
"""

import argparse
import json
import re
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from opjoule.traces.export import Options
from opjoule.traces.formats import read_export
from opjoule.traces.summary import summarise

TARGET_RATIO = 12
ROUNDS = 5
WARM_UP_SAMPLES = 100


def powers_w(samples: int) -> list[float]:
    return list(np.random.default_rng(0).uniform(0.1, 0.3, samples).tolist())


def write_energyrunner(path: Path, samples: int) -> None:
    values = np.array([1.0, *powers_w(samples)]) * 1000  # 1 kHz, then microjoules in each tick
    path.write_bytes(b"\xf1" + values.astype("<f4").tobytes())


def write_runner_json(path: Path, samples: int) -> None:
    count = samples // 5
    power = {"samples": [w / 1000 for w in powers_w(count)], "timestamps": [[0, 0], [1, count]]}
    path.write_text(json.dumps([{"power": power}] * 5))


def write_ppk2(path: Path, samples: int) -> None:
    with path.open("w") as file:
        file.write("Timestamp(ms),Current(uA),D0-D7\n")
        for index, w in enumerate(powers_w(samples)):
            file.write(f"{index / 100},{w * 1e6:.3f},00000000\n")


def write_semicolons(path: Path, samples: int) -> None:
    with path.open("w") as file:
        file.write("time (s);power (W)\n")
        for index, w in enumerate(powers_w(samples)):
            file.write(f"{index / 1000};{w:.6f}\n".replace(".", ","))


WRITERS: dict[str, Callable[[Path, int], None]] = {
    "EnergyRunner": write_energyrunner,
    "MLCommons JSON": write_runner_json,
    "PPK2 CSV": write_ppk2,
    "semicolon CSV": write_semicolons,
}


def peak_bytes() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def cost(path: Path, warm_up: Path) -> tuple[float, int]:
    """CPU seconds, and the rise in peak memory. The tiny `warm_up` trace pays for late imports."""
    summarise(read_export(Options(trace=warm_up, voltage=1.0)))
    before_bytes, started_s = peak_bytes(), time.process_time()
    window = summarise(read_export(Options(trace=path, voltage=1.0))).windows[0]
    assert window.mean_power_w and abs(window.mean_power_w - 0.2) < 0.01
    return time.process_time() - started_s, peak_bytes() - before_bytes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=300_000, help="in the smaller trace")
    small = parser.parse_args().samples
    print(f"{small:,} and {10 * small:,} samples; the target is a ratio of {TARGET_RATIO} or less")
    ratios = []
    context = get_context("forkserver")
    context.set_forkserver_preload(["opjoule.traces.formats.csv"])
    fresh = ProcessPoolExecutor(1, context, max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as folder, fresh:
        paths = {size: Path(folder) / str(size) for size in (WARM_UP_SAMPLES, small, 10 * small)}
        warm_up, *timed = paths.values()
        for name, write in WRITERS.items():
            for size, path in paths.items():
                write(path, size)
            rounds = [list(fresh.map(cost, timed, [warm_up] * 2)) for _ in range(ROUNDS)]
            (small_s, small_bytes), (large_s, large_bytes) = np.median(rounds, axis=0)
            ratios.append(large_s / small_s)
            print(
                f"{name:<15} {small_s:6.4f} s  {large_s:6.4f} s  ratio {ratios[-1]:4.1f}  "
                f"peak +{large_bytes / 1e6:3.0f} MB, "
                f"{(large_bytes - small_bytes) / (9 * small):3.0f} bytes for each further sample"
            )
    return int(max(ratios) > TARGET_RATIO)


if __name__ == "__main__":
    sys.exit(main())
