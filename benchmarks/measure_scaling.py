"""Measuring 400 models must cost at most 12 times the CPU of 40, and print little.

The windows are short, so that the bookkeeping shows. The CPU is that of the command and its worker.

    python -m benchmarks.measure_scaling [--rig host|sim-pi4]
"""

import argparse
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from opjoule.graph.tflite.builder import Network

TARGET = 12
SHORT = {
    "host": ["--window", "0.001"],
    "sim-pi4": ["--window", "1", "--set", "idle_s=0.5", "--set", "guard_s=0.1"],
}


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measured_cpu_s(count: int, rig: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        files = []
        for index in range(count):
            net = Network("int8", seed=index)
            output = net.conv(net.conv(net.input(1, 8, 8, 3), 4 + index % 20), 8)
            files.append(net.write(Path(folder, f"model_{index}.tflite"), output).name)
        command = [sys.executable, "-m", "opjoule", "measure", "--rig", rig, *SHORT[rig], *files]
        before_s = children_cpu_s()
        done = subprocess.run(command, cwd=folder, check=True, capture_output=True)
    cpu_s = children_cpu_s() - before_s
    print(f"{count} models: {cpu_s:.1f} s of CPU, {len(done.stdout + done.stderr):,} bytes printed")
    return cpu_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rig", choices=SHORT, default="host")
    rig = parser.parse_args().rig
    few_s, many_s = (measured_cpu_s(count, rig) for count in (40, 400))
    print(f"{many_s / few_s:.1f} times (target at most {TARGET})")
    sys.exit(many_s / few_s > TARGET)


if __name__ == "__main__":
    main()
