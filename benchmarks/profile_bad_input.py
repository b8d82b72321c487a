"""The costliest files to refuse must take under 2 s and 500 MB, and no mutant may escape.

Each refusal is a whole process. The mutants are seeded, and made from the models in FOLDER.

    python -m benchmarks.profile_bad_input [FOLDER] [--mutants 300]
"""

import argparse
import random
import struct
import tempfile
import time
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from benchmarks.profile_speed import PROFILE, run
from opjoule.common.errors import OpjouleError
from opjoule.graph.profile import profile_file
from opjoule.graph.tflite.reader import MAX_REFERENCES, MAX_TABLES
from opjoule.graph.tflite.writer import GraphWriter
from tests.graph.graphs import calling, one_operator
from tests.graph.mutation import mutated

TARGET_S, TARGET_MB = 2, 500
HUGE_BYTES = 3 * 2**30  # written as a hole, so it takes no disk


def ring(length: int) -> GraphWriter:
    """Each operator reads the next one's output, which shows only once all of them are read."""
    writer = GraphWriter()
    nodes = [writer.tensor((1, 4)) for _ in range(length)]
    for index, node in enumerate(nodes):
        writer.operator("RELU", [nodes[(index + 1) % length]], [node])
    return writer


def wide_calls(tensors: int) -> GraphWriter:
    """Every tensor is read, with a buffer of its own, and then made anew for each call."""
    writer = calling([1], calls_each=MAX_REFERENCES // tensors + 1)
    for _ in range(tensors):
        writer.tensor((-1, 4), buffer=len(writer.model.buffers))
        writer.model.buffers.append(schema.BufferT())
    return writer


def spoilt_end(length: int) -> GraphWriter:
    """A chain of convolutions, of which only the last does not fit its weights."""
    writer = GraphWriter()
    nodes = [writer.tensor((-1, 4, 4, 4)) for _ in range(length)] + [writer.tensor((3,))]
    weights = writer.constant(np.ones((4, 1, 1, 4), np.float32))
    for x, y in pairwise(nodes):
        writer.operator("CONV_2D", [x, weights], [y])
    writer.ports(nodes[:1], nodes[-1:])
    return writer


def bad_files(folder: Path) -> Iterator[Path]:
    yield spoilt_end(MAX_TABLES // 2 - 10).write(folder / "last_fault_at_the_limit")
    yield wide_calls(MAX_TABLES - 100).write(folder / "calls_at_the_limit")
    yield ring(MAX_TABLES // 2 - 1).write(folder / "cycle_at_the_limit")
    yield calling(range(1, 31), calls_each=2).write(folder / "a_billion_calls")
    yield one_operator("RELU", [(2**30, 2**30)], (1,)).write(folder / "absurd_tensor")
    content = bytearray(ring(2).write(folder / "seed").read_bytes())
    table = schema.Model.GetRootAs(content).Subgraphs(0)._tab
    struct.pack_into("<I", content, table.Vector(table.Offset(4)) - 4, 2**29)
    for name, start in (("absurd_length", content), ("zeros", b""), ("keras", b"\x89HDF")):
        with (folder / f"{name}_in_3_GB").open("wb") as file:
            file.write(start)
            file.truncate(HUGE_BYTES)
        yield Path(file.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=Path("artifacts/freeze/models"))
    parser.add_argument("--mutants", type=int, default=300, help="of each model")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for path in bad_files(Path(scratch)):
            result = run([*PROFILE, path])
            print(
                f"{path.name}: exit {result.status}, {result.wall_s:.2f} s (target {TARGET_S}), "
                f"{result.cpu_s:.2f} s of CPU, {result.peak_mb:.0f} MB (target {TARGET_MB})"
            )
        mutant, times_s, refused = Path(scratch, "mutant"), [], 0
        for model in sorted(args.folder.glob("*.tflite")):
            content, seeded = model.read_bytes(), random.Random(model.name)
            for _ in range(args.mutants):
                mutant.write_bytes(mutated(content, seeded))
                started_s = time.process_time()
                try:
                    profile_file(mutant)
                except OpjouleError:  # any other exception ends the run with its traceback
                    refused += 1
                times_s.append(time.process_time() - started_s)
    print(
        f"{len(times_s):,} mutants: {refused:,} refused, the rest counted, no traceback; "
        f"the slowest took {max(times_s, default=0):.2f} s (target {TARGET_S})"
    )


if __name__ == "__main__":
    main()
