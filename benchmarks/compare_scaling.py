"""Comparing 100 models on all boards against comparing 10, in CPU time within one process."""

import sys
import tempfile
import time
from pathlib import Path

import opjoule
from opjoule.graph.tflite.builder import Network

TARGET = 12
ROUNDS = 3


def write_model(path: Path, number: int) -> Path:
    net, width = Network(), 8 + number * 7 % 40
    x = net.conv(net.input(1, 24 + number % 10, 24, 3), width)
    for _ in range(4):
        x = net.conv(net.depthwise(x), width)
    net.write(path, x)
    return path


def cpu_s(files: list[Path]) -> float:
    started_s = time.process_time()
    opjoule.compare(files, board="all")
    return time.process_time() - started_s


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        files = [write_model(Path(folder, f"{n}.tflite"), n) for n in range(100)]
        few_s, many_s = (min(cpu_s(files[:count]) for _ in range(ROUNDS)) for count in (10, 100))
    print(f"{many_s:.2f} s against {few_s:.2f} s: {many_s / few_s:.1f} x (target {TARGET})")
    return int(many_s > TARGET * few_s)


if __name__ == "__main__":
    sys.exit(main())
