"""`integrate --auto` must find every planted burst, and its net energy within 2%.

It must find none in a flat trace. With --plot-rows it also plots a CSV of that many rows in a new
process, which must stay within 500 MB.

    python -m benchmarks.auto_bursts --plot-rows 10000000
"""

import argparse
import itertools
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from opjoule.traces.bursts import find_bursts
from opjoule.traces.export import Export, steady_trace
from opjoule.traces.pulses import idles_between, windows_of
from opjoule.traces.summary import summarise
from tests.traces.planted import RATE_HZ, flat_traces, planted

DUTIES, NOISES, DRIFTS = (0.01, 0.05, 0.25, 0.5, 0.75, 0.9), (0, 0.02, 0.05, 0.1), (0, 0.3, 1, 3)


def planted_errors(seeds: int) -> bool:
    print("noise  traces  all bursts found  median error  worst error of a trace's net energy")
    met = True
    for noise in NOISES:
        errors, cases = [], list(itertools.product(DUTIES, DRIFTS, range(seeds)))
        for seed, (duty, drift, _) in enumerate(cases):
            trace, bursts, net_j = planted(seed, duty, noise, drift)
            found = find_bursts(trace)
            if len(found) != len(bursts) or not np.allclose(found, bursts, atol=0.01):
                print(f"  seed {seed}, duty {duty}, drift {drift}: {len(found)} bursts")
                continue
            windows, _ = windows_of(trace, found, 1)
            summary = summarise(Export("", trace), (), idles_between(trace, found), None, windows)
            errors.append(abs(sum(each.net_j or 0 for each in summary.windows) / net_j.sum() - 1))
        print(
            f"{noise:5.0%} {len(cases):7} {len(errors):17} {np.median(errors):13.2%} "
            f"{max(errors):12.2%}"
        )
        met &= len(errors) == len(cases) and max(errors) <= 0.02
    return met


def false_bursts(seeds: int) -> bool:
    traces = [each for seed in range(seeds) for each in flat_traces(seed).items()]
    wrong = [kind for kind, power_w in traces if find_bursts(steady_trace(power_w, RATE_HZ))]
    print(f"Bursts in {len(wrong)} of {len(traces)} flat traces", *wrong)
    return not wrong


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
    args = parser.parse_args()
    met = [plot_memory(args.plot_rows)] if args.plot_rows else []
    if args.seeds:
        met += [planted_errors(args.seeds), false_bursts(4 * args.seeds)]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
