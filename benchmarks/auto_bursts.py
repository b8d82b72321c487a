"""`integrate --auto` must give the energy of planted bursts within 2%, or give no figure.

With two levels it must find all bursts in 95% of traces, and it must find none in a flat one.
`--long` adds traces of so many samples. `--plot-rows` plots a CSV in a new process, within 500 MB.

    python -m benchmarks.auto_bursts --long 60000000 --plot-rows 10000000
"""

import argparse
import itertools
import logging
import math
import resource
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

import opjoule
from tests.traces.planted import RATE_HZ, SCENES, flat_traces, planted, scene, write_trace

DUTIES, NOISES, DRIFTS = (0.01, 0.05, 0.25, 0.5, 0.75, 0.9), (0, 0.02, 0.05, 0.1), (0, 0.3, 1, 3)
TARGET = 0.02


def auto(power_w: np.ndarray, rate_hz: float = RATE_HZ) -> Any:
    """The command's result, or None where it stops."""
    with tempfile.TemporaryDirectory() as folder, suppress(opjoule.OpjouleError):
        path = write_trace(Path(folder, "trace.bin"), power_w, rate_hz)
        return opjoule.integrate(path, auto=True, inferences=1)
    return None


def planted_errors(first: int, seeds: int) -> bool:
    print("noise  traces  all bursts found  median error  worst error of a trace's net energy")
    met = True
    for noise in NOISES:
        errors, cases = [], list(itertools.product(DUTIES, DRIFTS, range(seeds)))
        for seed, (duty, drift, _) in enumerate(cases, first):
            trace, bursts, net_j = planted(seed, duty, noise, drift)
            result = auto(trace.power_w)
            found = [(w.start_s, w.end_s) for w in result.windows if w.inferences] if result else []
            if len(found) != len(bursts) or not np.allclose(found, bursts, atol=0.01):
                print(f"  seed {seed}, duty {duty}, drift {drift}: {len(found)} bursts")
                met &= not found
                continue
            errors.append(abs(sum(each.net_j or 0 for each in result.windows) / net_j.sum() - 1))
        print(
            f"{noise:5.0%} {len(cases):7} {len(errors):17} {np.median(errors):13.2%} "
            f"{max(errors):12.2%}"
        )
        met &= len(errors) >= 0.95 * len(cases) and max(errors) <= TARGET
    return met


def false_bursts(first: int, seeds: int) -> bool:
    traces = [each for seed in range(first, first + seeds) for each in flat_traces(seed).items()]
    wrong = [kind for kind, power_w in traces if auto(power_w)]
    print(f"Bursts in {len(wrong)} of {len(traces)} flat traces", *wrong)
    return not wrong


def scene_errors(first: int, seeds: int) -> bool:
    print("scene         traces  within 2%  no figure  seeds of wrong figures")
    met = True
    for kind in SCENES:
        errors = {}
        for seed in range(first, first + seeds):
            power_w, gross_j = scene(kind, seed)
            if (result := auto(power_w)) and result.gross_energy_j:
                errors[seed] = abs(result.gross_energy_j / gross_j - 1)
        wrong = [seed for seed, error in errors.items() if error > TARGET]
        print(
            f"{kind:13} {seeds:6} {len(errors) - len(wrong):10} {seeds - len(errors):10} ", *wrong
        )
        met &= not wrong
    return met


def long_errors(first: int, most_samples: int) -> bool:
    """At 100 kHz, with a burst every 10 ms or every second, after a start-up in every other one."""
    print("   samples  period  burst  start-up  windows  error")
    rng, met = np.random.default_rng(first), True
    cases = itertools.product((most_samples // 10, most_samples), (1000, 100_000))
    for index, (samples, period) in enumerate(cases):
        length, boot = round(period * rng.uniform(0.03, 0.3)), 20 * period * (index in (0, 3))
        power_w = rng.standard_normal(samples, np.float32) * 5e-4 + 0.01
        power_w.reshape(-1, period)[boot // period :, period // 2 : period // 2 + length] += 0.03
        power_w[period // 4 : boot // 8] += 0.05
        result = auto(power_w, 100e3)
        figure_j = result and result.gross_energy_j
        error = abs(figure_j / (0.04 * length / 100e3) - 1) if figure_j else math.nan
        windows = len(result.windows) if result else 0
        print(f"{samples:10,} {period:7} {length:6} {bool(boot)!s:>9} {windows:8,} {error:6.2%}")
        met &= error <= TARGET
    return met


def plot_memory(rows: int) -> bool:
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "ppk2.csv")
        with path.open("w") as file:
            file.write("Timestamp(ms),Current(uA),D0-D7\n")
            for start in range(0, rows, 100_000):
                at = np.arange(start, start + 100_000)
                currents = (
                    500 + 6000 * (abs(at % 100_000 - 50_000) < 2500) + rng.normal(0, 80, len(at))
                )
                pairs = zip(at.tolist(), currents.tolist(), strict=True)
                file.writelines(f"{i / 100},{ua:.3f},00000000\n" for i, ua in pairs)
        flags = ["--voltage", "3.3", "--auto", "--inferences", "1", "--plot", f"{path}.png"]
        command = [sys.executable, "-m", "opjoule", "integrate", str(path), *flags]
        printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(printed[printed.index("Per inference") :], end="")
    print(f"{rows:,} rows: {usage.ru_maxrss * 1024 / 1e6:.0f} MB, {usage.ru_utime:.1f} s of CPU")
    return usage.ru_maxrss * 1024 <= 500e6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5, help="traces of each kind")
    parser.add_argument("--plot-rows", type=int, default=0)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--long", type=int, default=0, help="samples, a multiple of a million")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    met = [plot_memory(args.plot_rows)] if args.plot_rows else []
    if args.seeds:
        met.append(planted_errors(args.first_seed, args.seeds))
        met.append(false_bursts(args.first_seed, 4 * args.seeds))
        met.append(scene_errors(args.first_seed, 20 * args.seeds))
    if args.long:
        met.append(long_errors(args.first_seed, args.long))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
