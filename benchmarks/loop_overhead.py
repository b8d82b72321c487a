"""The measuring loop must add at most 2% to a bare copy and invoke(), for the median model.

For each frozen artifact, short windows of the real target, in its worker process, alternate with
a bare loop in this one, on the same core. An artifact's figure is the median of those ratios.

    python -m benchmarks.loop_overhead [FREEZE]
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np

from opjoule.bench.instruments import Instruments
from opjoule.bench.interfaces import Target
from opjoule.bench.rigs import resolve_rig
from opjoule.bench.targets.litert import load_interpreter
from opjoule.campaign.workloads import Workload, frozen_workloads
from opjoule.records.freeze import PRECISIONS, open_freeze

ROUNDS = 9
WINDOW_S = 0.02


def latency_and_ratio(workload: Workload, target: Target) -> tuple[float, float]:
    (bank,) = workload.inputs()
    interpreter = load_interpreter(workload.path)
    tensor = interpreter.get_input_details()[0]["index"]

    def bare_s(count: int) -> float:
        examples = [bank[index % len(bank)] for index in range(count)]
        started_s = time.monotonic()
        for example in examples:
            interpreter.set_tensor(tensor, example)
            interpreter.invoke()
        return time.monotonic() - started_s

    target.load(workload.path, [bank])
    target.infer(10, 10)
    latency_s = min(bare_s(10), bare_s(10)) / 10
    count = max(10, round(WINDOW_S / latency_s))
    ratios = [target.infer(count, len(bank)).duration_s / bare_s(count) for _ in range(ROUNDS)]
    return latency_s, float(np.median(ratios))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("freeze", type=Path, nargs="?", default=Path("artifacts/freeze"))
    workloads = frozen_workloads(open_freeze(parser.parse_args().freeze), PRECISIONS)
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # which the worker inherits
    with Instruments(resolve_rig("host")) as instruments:
        target = instruments.target
        rows = sorted((*latency_and_ratio(each, target), each.name) for each in workloads)
    low, median, high = np.percentile([ratio - 1 for _, ratio, _ in rows], [5, 50, 95])
    latency_s, ratio, name = rows[len(rows) // 2]
    print(f"median over {len(rows)} artifacts: {median:+.2%} (target at most +2%)")
    print(f"5th to 95th percentile: {low:+.2%} to {high:+.2%}")
    print(f"the artifact of median latency, {name} at {latency_s * 1e6:.0f} µs: {ratio - 1:+.2%}")


if __name__ == "__main__":
    main()
