"""The peak memory of preparing 50,000 images at size 224, and of writing their bank.

It needs 16 GB of disk in the system's temporary folder.
"""

import io
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from opjoule.datasets.archives import write_archive
from opjoule.datasets.banks import write_bank
from opjoule.datasets.formats import Files
from opjoule.datasets.prepare import prepare
from opjoule.datasets.settings import DataSettings

IMAGES, SIZE = 50_000, 224


def main() -> None:
    entry = {"format": "images", "source": "photos.zip", "size": SIZE}
    settings = DataSettings.parse({"photos": entry}, "the benchmark")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_archive(folder / "photos.zip", _photos())
        start_s = time.process_time()
        prepare("photos", settings, 0, folder, folder / "splits")
        write_bank("photos", folder / "splits", 0, folder / "bank.npy")
        cpu_s = time.process_time() - start_s
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"{IMAGES:,} images at {SIZE}: {peak_gb:.2f} GB (target 4 GB), {cpu_s:.0f} s of CPU")


def _photos() -> Files:
    """In two formats, so that the search for a picture that is there in both runs too."""
    random = np.random.default_rng(0)
    for index in range(IMAGES):
        file, kind = io.BytesIO(), "png" if index % 7 else "bmp"
        Image.fromarray(random.integers(256, size=(16, 16, 3), dtype=np.uint8)).save(file, kind)
        yield f"class{index % 10}/{index}.{kind}", file.getvalue()


if __name__ == "__main__":
    main()
