"""Prepare generated archives of the official shape, at a tenth of the full size and in full.

    python -m benchmarks.prepare_scaling [TASK...]

Checks the counts, the growth in time and the peak memory. The archives have the official numbers
of files, clip lengths, image size and annotation volume. One payload is repeated, uncompressed,
so decompression is left out of the times. It needs 5 GB in the temporary folder.
"""

import io
import json
import resource
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from opjoule.datasets.archives import write_archive
from opjoule.datasets.audio import RATE_HZ, wav_bytes
from opjoule.datasets.banks import write_bank
from opjoule.datasets.cifar10 import TEST_BATCH, TRAINING_BATCHES
from opjoule.datasets.formats import Files
from opjoule.datasets.prepare import prepare
from opjoule.datasets.settings import DataSettings
from opjoule.datasets.splits import SPLIT_NAMES, load_split
from opjoule.datasets.tasks import KEYWORDS
from opjoule.datasets.vww import VwwSettings

COUNTS = {
    "cifar10": [45_000, 5000, 10_000],
    "speech_commands": [36_923, 4443, 4888],
    "vww": [16_000, 2000, 2000],
    "toycar": [3600, 400, 2459],
}
MAX_RATIO, MAX_PEAK_GB = 12, 8


def noise(seconds: int) -> bytes:
    return wav_bytes(np.random.default_rng(0).normal(0, 0.1, seconds * RATE_HZ))


def cifar10(divisor: int) -> Files:
    records = np.random.default_rng(0).integers(256, size=(10_000 // divisor, 3073), dtype=np.uint8)
    records[:, 0] = np.arange(len(records)) % 10
    for name in (*TRAINING_BATCHES, TEST_BATCH):
        yield f"cifar-10-batches-bin/{name}", records.tobytes()


def speech_commands(divisor: int) -> Files:
    clip, others = noise(1), [f"word{number}" for number in range(25)]
    sizes = {"fit": (30_769, 54_074), "validation": (3703, 6278), "testing": (4074, 6931)}
    for split, counts in sizes.items():
        names = [
            f"{words[index % len(words)]}/{split}{index}_nohash_0.wav"
            for words, count in zip((KEYWORDS, others), counts, strict=True)
            for index in range(count // divisor)
        ]
        yield from ((f"./{name}", clip) for name in names)
        if split != "fit":
            yield f"./{split}_list.txt", "\n".join(names).encode()
    yield from ((f"./_background_noise_/{number}.wav", noise(60)) for number in range(6))


def vww(divisor: int) -> Files:
    jpeg = io.BytesIO()
    Image.radial_gradient("L").convert("RGB").resize((640, 480)).save(jpeg, "JPEG")
    categories = [{"id": 1, "name": "person"}, {"id": 62, "name": "chair"}]
    outline = [[123.45] * 50]  # brings instances_train2014.json to the official one's size
    for part, count, objects in (("train2014", 82_783, 604_907), ("val2014", 40_504, 291_875)):
        names = [f"COCO_{part}_{index:012}.jpg" for index in range(count // divisor)]
        images = [
            {"id": index, "file_name": name, "width": 640, "height": 480}
            for index, name in enumerate(names)
        ]
        annotations = [
            {"id": index, "image_id": index % len(names), "iscrowd": 0, "segmentation": outline}
            | {"category_id": 1 if index % len(names) % 2 else 62, "area": 54_652.9556}
            | {"bbox": [116.95, 305.86, 285.3, 266.03]}
            for index in range(objects // divisor)
        ]
        coco = {"images": images, "annotations": annotations, "categories": categories}
        yield f"annotations/instances_{part}.json", json.dumps(coco).encode()
        yield from ((f"{part}/{name}", jpeg.getvalue()) for name in names)


def toycar(divisor: int) -> Files:
    clip = noise(11)
    for machine, kind in product(range(1, 5), ("train/normal", "test/normal", "test/anomaly")):
        anomalies = 264 if machine == 1 else 265
        count = {"train/normal": 1000, "test/normal": 350}.get(kind, anomalies)
        for index in range(count // divisor):
            yield f"ToyCar/{kind}_id_{machine:02}_{index:08}.wav", clip


RELEASES: dict[str, tuple[Callable[[int], Files], str]] = {
    "cifar10": (cifar10, "release.tar.gz"),
    "speech_commands": (speech_commands, "release.tar.gz"),
    "vww": (vww, "release.zip"),
    "toycar": (toycar, "release.zip"),
}


def generate(task: str, divisor: int, folder: Path) -> None:
    files, name = RELEASES[task]
    write_archive(folder / name, files(divisor))


def measure(task: str, divisor: int, folder: Path) -> dict[str, Any]:
    sizes = zip(SPLIT_NAMES, COUNTS["vww"], strict=True)
    settings = DataSettings(
        vww=VwwSettings(**{f"{key}_examples": n // divisor for key, n in sizes})
    )
    out = folder / "out"
    before = resource.getrusage(resource.RUSAGE_SELF)
    with redirect_stderr(io.StringIO()):
        prepare(task, settings, 0, folder, out)
    after = resource.getrusage(resource.RUSAGE_SELF)
    kernel_s = after.ru_stime - before.ru_stime
    write_bank(task, out, 0, out / "bank.npy")
    return {
        "cpu_s": after.ru_utime - before.ru_utime + kernel_s,
        "kernel_s": kernel_s,
        "peak_gb": after.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9,
        "splits_gb": sum(path.stat().st_size for path in out.glob("*/*")) / 1e9,
        "counts": [len(load_split(out, name).examples.ids) for name in SPLIT_NAMES],
    }


def run(task: str, divisor: int) -> dict[str, Any]:
    """Each step has a process of its own, so that the peak is that of preparing alone."""
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        pool.submit(generate, task, divisor, Path(folder)).result()
        return pool.submit(measure, task, divisor, Path(folder)).result()


def main() -> None:
    missed = []
    for task in sys.argv[1:] or COUNTS:
        tenth, full = run(task, 10), run(task, 1)
        ratio = full["cpu_s"] / tenth["cpu_s"]
        print(
            f"{task}: counts {full['counts']} (target {COUNTS[task]})\n"
            f"  CPU time {tenth['cpu_s']:.2f} s, then {full['cpu_s']:.2f} s for ten times the "
            f"data: {ratio:.1f}× (target at most {MAX_RATIO}×); "
            f"{tenth['kernel_s']:.2f} s and {full['kernel_s']:.2f} s of it in the kernel\n"
            f"  peak memory {full['peak_gb']:.2f} GB (target under {MAX_PEAK_GB} GB); "
            f"splits on disk {full['splits_gb']:.2f} GB",
            flush=True,
        )
        if full["counts"] != COUNTS[task] or ratio > MAX_RATIO or full["peak_gb"] >= MAX_PEAK_GB:
            missed.append(task)
    if missed:
        sys.exit(f"Missed a target: {', '.join(missed)}")


if __name__ == "__main__":
    main()
