"""Predicting against profiling the same model, as whole processes and in a Python loop.

Times are CPU times, which a busy machine disturbs less. `--program` names another `opjoule`, such
as that of a wheel installed outside the checkout. Needs Linux.

    python -m benchmarks.predict_speed [MODEL...] [--campaign FOLDER] [--program OPJOULE]
"""

import argparse
import compileall
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import opjoule
from benchmarks.profile_speed import run
from opjoule.graph.tflite.builder import Network

TARGET, LAYERS_TARGET = 2.0, 12
BOARDS = ("pi4", "esp32s3", "stm32l4r5-tflm", "stm32u575")
ROUNDS, CALLS = 11, 10


def process_cpu_s(*command: str | Path) -> float:
    result = run(command)
    if result.status:
        sys.exit(f"{' '.join(map(str, command))} failed.")
    return result.cpu_s


def call_cpu_s(call: Callable[[], object]) -> float:
    started_s = time.process_time()
    for _ in range(CALLS):
        call()
    return (time.process_time() - started_s) / CALLS


def within_target(label: str, profile: Callable[[], float], predict: Callable[[], float]) -> bool:
    """The two take turns, so that both meet the same load. The median drops the first fit."""
    rounds = [(profile(), predict()) for _ in range(ROUNDS)]
    profile_s, predict_s = map(statistics.median, zip(*rounds, strict=True))
    ratio = statistics.median(second / first for first, second in rounds)
    print(
        f"  {label}: {1000 * predict_s:.1f} ms against {1000 * profile_s:.1f} ms, "
        f"{ratio:.2f} x (target {TARGET:g})"
    )
    return ratio <= TARGET


def scales_with_layers() -> bool:
    def cpu_s(blocks: int) -> float:
        net = Network()
        x = net.input(1, 16, 16, 16)
        for _ in range(blocks):
            x = net.conv(net.depthwise(x), 16, kernel=1)
        with tempfile.TemporaryDirectory() as folder:
            content = net.write(Path(folder, "model"), x).read_bytes()
        call = partial(opjoule.predict, content, board="esp32s3", per_op=True)
        return min(call_cpu_s(call) for _ in range(3))

    ratio = cpu_s(200) / cpu_s(20)
    print(f"400 layers take {ratio:.1f} x as long as 40, with --per-op (target {LAYERS_TARGET})")
    return ratio <= LAYERS_TARGET


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    examples = sorted(Path("examples/keywords").glob("*.tflite"))
    parser.add_argument("models", type=Path, nargs="*", default=examples)
    parser.add_argument("--campaign", type=Path, default=Path("artifacts/campaigns/host"))
    parser.add_argument("--program", type=Path, default=Path(sys.executable).with_name("opjoule"))
    args = parser.parse_args()
    compileall.compile_dir(opjoule.__path__[0], quiet=1)  # as an install does
    met = True
    for model in args.models:
        print(model.name)
        within_target(  # a process also imports pydantic, so the target is the loop's alone
            "as a process, --board esp32s3",
            partial(process_cpu_s, args.program, "profile", model),
            partial(process_cpu_s, args.program, "predict", model, "--board", "esp32s3"),
        )
        content = model.read_bytes()
        for name, whose in (*(("board", name) for name in BOARDS), ("source", args.campaign)):
            met &= within_target(
                f"in a loop, {name}={whose}",
                partial(call_cpu_s, partial(opjoule.profile, content)),
                partial(call_cpu_s, partial(opjoule.predict, content, **{name: whose})),
            )
    return int(not (scales_with_layers() and met))


if __name__ == "__main__":
    sys.exit(main())
