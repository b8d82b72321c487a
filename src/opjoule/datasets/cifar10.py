"""CIFAR-10's binary batches: each record is a label, then red, green and blue planes."""

import re
from itertools import product

import numpy as np
from pydantic import Field

from opjoule.common.errors import OpjouleError
from opjoule.datasets.archives import Layout, Release
from opjoule.datasets.formats import (
    BANK_SIZE,
    Download,
    Files,
    Format,
    TaskSettings,
    ValidationFraction,
    generator,
)
from opjoule.datasets.splits import Examples
from opjoule.datasets.tasks import TASKS

TASK = TASKS["cifar10"]
TRAINING_BATCHES = tuple(f"data_batch_{number}.bin" for number in range(1, 6))
TEST_BATCH = "test_batch.bin"
_RECORD_BYTES = 1 + 3 * 32 * 32


class Cifar10Settings(TaskSettings):
    validation_fraction: ValidationFraction = 0.1
    """The share of the training batches that is held out for validation."""
    standin_examples: int = Field(default=1000, ge=50, le=50_000)
    """Training images in the stand-in."""
    downloads: tuple[Download, ...] = (
        Download(
            url="https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz",
            bytes=170_052_171,
            sha256="c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd",
        ),
    )


def read_splits(release: Release, settings: Cifar10Settings, seed: int) -> dict[str, Examples]:
    _, batches = release.scan(keep=lambda name: name.endswith(".bin"))
    training = np.concatenate([_records(name, batches[name]) for name in TRAINING_BATCHES])
    test = _records(TEST_BATCH, batches[TEST_BATCH])
    order = generator(seed, "cifar10 split").permutation(len(training))
    held_out = max(round(len(order) * settings.validation_fraction), 1)
    return {
        "fit": _examples("train", training, np.sort(order[held_out:])),
        "validation": _examples("train", training, np.sort(order[:held_out])),
        "test": _examples("test", test, np.arange(len(test))),
    }


def _records(name: str, content: bytes) -> np.ndarray:
    if not content or len(content) % _RECORD_BYTES:
        raise OpjouleError(
            f"{name} holds {len(content):,} bytes, which is not a whole number of "
            f"{_RECORD_BYTES:,}-byte records: it is cut off. Fetch or unpack CIFAR-10 again."
        )
    records = np.frombuffer(content, np.uint8).reshape(-1, _RECORD_BYTES)
    if (label := records[:, 0].max()) >= len(TASK.class_names):
        raise OpjouleError(
            f"{name} holds the label {label}, and CIFAR-10's run from 0 to 9. "
            "Fetch or unpack CIFAR-10 again."
        )
    return records


def _examples(part: str, records: np.ndarray, indices: np.ndarray) -> Examples:
    labels = records[indices, 0].tolist()
    planes = records[indices, 1:].reshape(-1, 3, 32, 32)
    return Examples(
        values=np.ascontiguousarray(planes.transpose(0, 2, 3, 1)),
        ids=[f"{part}/{index}" for index in indices],
        strata=[TASK.class_names[label] for label in labels],
        labels=labels,
    )


def _standin_files(examples: int, random: np.random.Generator) -> Files:
    """Each class has its own colour and its own stripes."""
    corners = list(product((-1, 1), repeat=3))
    colours = 128 + 60 * np.array([*corners, (1.4, 0, 0), (-1.4, 0, 0)])
    rows, columns = np.mgrid[:32, :32]
    directions = np.array([rows, columns, rows + columns, rows - columns, 0 * rows])
    sizes = dict.fromkeys(TRAINING_BATCHES, examples // 5) | {TEST_BATCH: BANK_SIZE}
    for name, size in sizes.items():
        labels = random.permutation(np.arange(size) % 10)
        stripes = 30 * np.sin(directions[labels % 5] + random.uniform(0, 7, (size, 1, 1)))
        planes = colours[labels, :, None, None] + stripes[:, None]
        pixels = (
            np.clip(planes + random.normal(0, 10, planes.shape), 0, 255)
            .astype(np.uint8)
            .reshape(size, -1)
        )
        records = np.column_stack([labels.astype(np.uint8), pixels])
        yield f"cifar-10-batches-bin/{name}", records.tobytes()


FORMAT = Format(
    Cifar10Settings,
    Layout(
        TASK.title,
        {name: re.escape(name) for name in (*TRAINING_BATCHES, TEST_BATCH)},
        "Give the binary version, cifar-10-binary.tar.gz, not the Python or Matlab one",
    ),
    read_splits,
    _standin_files,
    standin_suffix=".tar",
)
