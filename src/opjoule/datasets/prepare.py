"""From a task's archives to its three splits, their indices and their normalisation."""

import logging
import math
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np

from opjoule.common.errors import OpjouleError
from opjoule.common.files import write_json
from opjoule.datasets.archives import Release, archives_in
from opjoule.datasets.disk import reporting_disk_faults, require_space
from opjoule.datasets.settings import DataSettings
from opjoule.datasets.splits import Values, write_split

logger = logging.getLogger(__name__)

_CHUNK_VALUES = 2**20


def prepare(task: str, settings: DataSettings, seed: int, raw: Path, out: Path) -> None:
    """Write out/{fit,validation,test}/, out/normalisation.json and out/indices.json."""
    if not (archives := archives_in(raw)):
        raise OpjouleError(f"{raw} holds no archive of {task}. Run `dvc pull` or `dvc repro`.")
    with reporting_disk_faults(f"Preparing {task}"):
        kind = settings.format_of(task)
        splits = kind.read_splits(Release(task, archives, kind.layout), settings.of(task), seed)
        arrays = [examples.values for examples in splits.values()]
        needed_bytes = sum(math.prod(array.shape) * array.dtype.itemsize for array in arrays)
        require_space(out, needed_bytes, f"Preparing {task}")
        for name, examples in splits.items():
            write_split(out, name, task, examples)
        write_json(out / "normalisation.json", normalisation(splits["fit"].values))
        indices = {name: examples.ids for name, examples in splits.items()}
        write_json(
            out / "indices.json", {"format_version": 1, "task": task, "seed": seed} | indices
        )
    logger.info(f"{task}: " + ", ".join(f"{len(ids):,} {name}" for name, ids in indices.items()))


def normalisation(values: Values) -> dict[str, list[float]]:
    """Mean and standard deviation along the last axis, a chunk at a time."""
    count = math.prod(values.shape[:-1])
    sums = [chunk.sum(axis=0, dtype=np.float64) for chunk in _chunks(values)]
    mean = np.sum(sums, axis=0) / count
    squares = np.sum([np.square(chunk - mean).sum(axis=0) for chunk in _chunks(values)], axis=0)
    std = np.sqrt(squares / count)
    return {"mean": mean.tolist(), "std": np.where(std > 1e-6, std, 1.0).tolist()}


def _chunks(values: Values) -> Iterator[np.ndarray]:
    """Rows of channels. Where they are cut decides the sums' last bits, which name checkpoints."""
    per_example, count = math.prod(values.shape[1:-1]), math.prod(values.shape) // _CHUNK_VALUES + 1
    size, longer = divmod(math.prod(values.shape[:-1]), count)
    for start, stop in pairwise(index * size + min(index, longer) for index in range(count + 1)):
        first, offset = divmod(start, per_example)
        rows = values[first : -(-stop // per_example)].reshape(-1, values.shape[-1])
        yield rows[offset : offset + stop - start]
