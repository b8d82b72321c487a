"""`opjoule profile --json` as a whole process, and its growth with ten times the models.

The peers are timed too if `--peers` names the Python of an environment that has tflite-flops and
the dependencies of tflite-tools, and `--tflite-tools` a checkout of that. Needs Linux.

    python -m benchmarks.profile_speed [FOLDER] [--peers PYTHON --tflite-tools DIR]
"""

import argparse
import compileall
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import opjoule
from opjoule.graph.profile import profile_file

STARTUP_TARGET, GROWTH_TARGET = 2, 12
REPEATS = 15
PROFILE = [Path(sys.executable).with_name("opjoule"), "profile", "--json"]


class Run(NamedTuple):
    wall_s: float
    cpu_s: float  # a busy machine disturbs it less
    peak_mb: float
    status: int


def run(command: Sequence[str | Path]) -> Run:
    started_s = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    wall_s, cpu_s = time.perf_counter() - started_s, usage.ru_utime + usage.ru_stime
    return Run(wall_s, cpu_s, usage.ru_maxrss / 1000, process.returncode)


def add_peer_arguments(parser: argparse.ArgumentParser, required: bool) -> None:
    parser.add_argument("--peers", type=Path, metavar="PYTHON", required=required)
    parser.add_argument("--tflite-tools", type=Path, metavar="DIR", required=required)


def peer_commands(args: argparse.Namespace, model: Path) -> dict[str, list[str | Path]]:
    script = args.tflite_tools / "tflite_tools.py"
    return {
        "tflite-tools": [args.peers, script, "--calc-macs", "-i", model],
        "tflite-flops": [args.peers, "-m", "tflite_flops", model],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=Path("artifacts/freeze/models"))
    add_peer_arguments(parser, required=False)
    args = parser.parse_args()
    compileall.compile_dir(opjoule.__path__[0], quiet=1)  # as an install does
    models = sorted(args.folder.glob("*.tflite"), key=lambda path: len(profile_file(path).steps))
    median, largest = models[len(models) // 2], models[-1]
    commands = {
        "importing the schema": [sys.executable, "-c", "import ai_edge_litert.schema_py_generated"],
        f"profile, median graph ({median.name})": [*PROFILE, median],
        f"profile, longest graph ({largest.name})": [*PROFILE, largest],
    }
    if args.peers and args.tflite_tools:
        commands |= {f"{k}, median graph": v for k, v in peer_commands(args, median).items()}
    rounds = [[run(command) for command in commands.values()] for _ in range(REPEATS)]
    for index, name in enumerate(commands):
        seconds = statistics.median(results[index].wall_s for results in rounds)
        ratio = statistics.median(results[index].wall_s / results[0].wall_s for results in rounds)
        target = f" (target {STARTUP_TARGET})" if name.startswith("profile") else ""
        failed = " FAILED" if rounds[0][index].status else ""
        print(f"{name}: {1000 * seconds:.0f} ms, {ratio:.2f} x{target}{failed}")

    few, many = (min(run([*PROFILE, *models * copies]) for _ in range(3)) for copies in (1, 10))
    for count, result in ((len(models), few), (10 * len(models), many)):
        print(f"{count} models: {result.wall_s:.2f} s, {result.peak_mb:.0f} MB")
    print(
        f"ten times the models: {many.wall_s / few.wall_s:.1f} x the time (target {GROWTH_TARGET})"
    )


if __name__ == "__main__":
    main()
