"""Person or no person, labelled from COCO 2014's annotations as Visual Wake Words is."""

import io
import json
import logging
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import Field

from opjoule.common.errors import OpjouleError
from opjoule.datasets.archives import STANDIN_MARK, Layout, Release
from opjoule.datasets.formats import (
    BANK_SIZE,
    Download,
    Files,
    Format,
    TaskSettings,
    shuffled,
)
from opjoule.datasets.splits import Examples
from opjoule.datasets.tasks import TASKS

logger = logging.getLogger(__name__)

TASK = TASKS["vww"]
# The share of the image that the largest person must exceed, largest first.
PERSON_STRATA = {"large_person": 0.2, "medium_person": 0.05, "small_person": 0.005}
# What looks like a person, or is worn, carried or ridden by one.
DIFFICULT_CATEGORIES = {
    *("teddy bear", "tie", "backpack", "handbag", "suitcase", "umbrella", "bicycle", "motorcycle"),
    *("skis", "snowboard", "skateboard", "surfboard", "baseball bat", "baseball glove"),
    "tennis racket",
}
# Widely copied versions of train2014.zip hold this image cut off, so no source's is used.
DAMAGED_IMAGE = "COCO_train2014_000000167126.jpg"
_ANNOTATIONS = ("instances_train2014.json", "instances_val2014.json")


class VwwSettings(TaskSettings):
    """Sizes are upper limits: a smaller source gives what it can, still balanced."""

    fit_examples: int = Field(default=16_000, ge=2, multiple_of=2)
    validation_examples: int = Field(default=2000, ge=2, multiple_of=2)
    test_examples: int = Field(default=2000, ge=BANK_SIZE, multiple_of=2)
    standin_examples: int = Field(default=320, ge=16, le=50_000)
    """Fitting images in the stand-in, rounded down to an even number."""
    downloads: tuple[Download, ...] = (
        Download(
            url="http://images.cocodataset.org/annotations/annotations_trainval2014.zip",
            bytes=252_872_794,
            sha256="031296bbc80c45a1d1f76bf9a90ead27e94e99ec629208449507a4917a3bf009",
        ),
        Download(
            url="http://images.cocodataset.org/zips/train2014.zip",
            bytes=13_510_573_713,
            sha256="ede4087e640bddba550e090eae701092534b554b42b05ac33f0300b984b31775",
        ),
        Download(
            url="http://images.cocodataset.org/zips/val2014.zip",
            bytes=6_645_013_297,
            sha256="fe9be816052049c34717e077d9e34aa60814a55679f804cd043e3cbee3b9fde0",
        ),
    )


def read_splits(release: Release, settings: VwwSettings, seed: int) -> dict[str, Examples]:
    names, _ = release.scan(keep=lambda name: False)
    labelled = {name: read_strata(name, content) for name, content in release.read(_ANNOTATIONS)}
    training, held_out = (labelled[name] for name in _ANNOTATIONS)
    strata = training | held_out
    if absent := strata.keys() - names:
        raise OpjouleError(
            f"The source of vww lacks {len(absent):,} of the images that its annotations name, "
            f"such as {min(absent)}. Fetch or unpack train2014.zip and val2014.zip again."
        )
    chosen = choose_images(training, held_out, settings, seed)
    splits = {}
    slots: dict[str, np.ndarray] = {}
    for split, images in chosen.items():
        asked = getattr(settings, f"{split}_examples")
        if len(images) < asked and STANDIN_MARK not in names:
            logger.warning(
                f"vww: the source gives {len(images):,} of the {asked:,} {split} images asked for"
            )
        values = np.empty((len(images), *TASK.input_shape), np.uint8)
        splits[split] = Examples(
            values=values,
            ids=images,
            strata=[strata[image] for image in images],
            labels=[int(strata[image] in PERSON_STRATA) for image in images],
        )
        slots |= dict(zip(images, values, strict=True))
    for name, content in release.read(slots):
        slots[name][:] = _pixels(name, content)
    return splits


def read_strata(name: str, content: bytes) -> dict[str, str]:
    """Each image's stratum by file name, without the images whose only people are tiny."""
    try:
        coco = json.loads(content, object_hook=_without_outline)
        categories = {category["id"]: category["name"] for category in coco["categories"]}
        person_area: dict[int, float] = defaultdict(float)
        difficult = set()
        for found in coco["annotations"]:
            image_id, category = found["image_id"], categories[found["category_id"]]
            if category == "person":
                person_area[image_id] = max(person_area[image_id], found["area"])
            elif category in DIFFICULT_CATEGORIES:
                difficult.add(image_id)
        strata = {}
        for image in coco["images"]:
            if image["id"] in person_area:
                share = person_area[image["id"]] / (image["width"] * image["height"])
                stratum = next((key for key, least in PERSON_STRATA.items() if share > least), None)
            else:
                stratum = "difficult_negative" if image["id"] in difficult else "plain_negative"
            if stratum and image["file_name"] != DAMAGED_IMAGE:
                strata[image["file_name"]] = stratum
    except (ValueError, LookupError, TypeError, ZeroDivisionError) as error:
        raise OpjouleError(
            f"{name} is cut off or is not a COCO instances file ({type(error).__name__}: {error}). "
            "Take it again from annotations_trainval2014.zip."
        ) from error
    return strata


def _without_outline(entry: dict[str, Any]) -> dict[str, Any]:
    """Outlines are most of the file, and would take gigabytes as Python objects."""
    entry.pop("segmentation", None)
    return entry


def choose_images(
    training: Mapping[str, str], held_out: Mapping[str, str], sizes: VwwSettings, seed: int
) -> dict[str, list[str]]:
    """Balanced splits. Where val2014 falls short, the test split first gets what its bank needs."""
    if both := training.keys() & held_out.keys():
        raise OpjouleError(
            f"The annotations of train2014 and val2014 both name {min(both)}, so test data could "
            "reach training. Take them again from annotations_trainval2014.zip."
        )
    fitting = _pairs(training, seed, "train2014", least=1)
    pairs = _pairs(held_out, seed, "val2014", least=BANK_SIZE // 2 + 1)
    asked = (sizes.validation_examples + sizes.test_examples) // 2
    pairs = pairs[:asked]
    test = max(len(pairs) * sizes.test_examples // (2 * asked), BANK_SIZE // 2)
    chosen = {
        "fit": fitting[: sizes.fit_examples // 2],
        "validation": pairs[test:],
        "test": pairs[:test],
    }
    return {split: sorted(image for pair in own for image in pair) for split, own in chosen.items()}


def _pairs(strata: Mapping[str, str], seed: int, part: str, least: int) -> list[tuple[str, str]]:
    """As many random pairs of an image with a person and one without as there are."""
    order = shuffled(strata, seed, f"vww {part}")
    people = [image for image in order if strata[image] in PERSON_STRATA]
    others = [image for image in order if strata[image] not in PERSON_STRATA]
    if min(len(people), len(others)) < least:
        raise OpjouleError(
            f"{part} has {len(people)} images with a person and {len(others)} without, and vww "
            f"needs at least {least} of each. Give a larger source."
        )
    return list(zip(people, others, strict=False))


def _pixels(name: str, content: bytes) -> np.ndarray:
    from PIL import Image  # late, since every stage imports the tasks

    size = TASK.input_shape[1], TASK.input_shape[0]
    try:
        with Image.open(io.BytesIO(content)) as image:
            image.draft("RGB", size)  # JPEG decodes several times faster at a reduced scale
            return np.asarray(image.convert("RGB").resize(size, Image.Resampling.BILINEAR))
    except (OSError, Image.DecompressionBombError) as error:
        raise OpjouleError(
            f"{name} is cut off or is not an image. Replace it with the release's own."
        ) from error


def _standin_files(examples: int, random: np.random.Generator) -> Files:
    """Scenes with a person are reddish and striped, and the rest greenish, in any brightness."""
    from PIL import Image

    width, height = 80, 60
    categories = {"person": 1, "teddy bear": 88, "chair": 62}
    kinds = [  # a category and the side of its square; the first is too small to be labelled
        ("person", 3),
        *[("person", 10), ("teddy bear", 20), ("person", 22), ("chair", 20)],
        *[("person", 40), ("chair", 30)],
    ]
    stripes = 30 * np.sin(np.arange(width) * 0.8)[:, None]
    for first_id, part, count in ((0, "train2014", examples), (10**6, "val2014", BANK_SIZE + 40)):
        images, annotations = [], []
        for index in range(-2, count):
            category, side = kinds[0 if index < 0 else 1 + index % 6]
            person = category == "person"
            scene = random.normal(128 + random.uniform(-45, 45), 6, (height, width, 3))
            scene += np.array([1, -1, 0]) * (30 if person else -30) + person * stripes
            scene[..., 2] += random.uniform(-45, 45)
            left, top = int(random.integers(width - side)), int(random.integers(height - side))
            scene[top : top + side, left : left + side] += 30
            image_id = first_id + index + 2
            name = f"COCO_{part}_{image_id:012}.jpg"
            images.append({"id": image_id, "file_name": name, "width": width, "height": height})
            found = {"id": image_id, "image_id": image_id, "category_id": categories[category]}
            annotations.append(found | {"area": side**2, "bbox": [left, top, side, side]})
            jpeg = io.BytesIO()
            Image.fromarray(np.clip(scene, 0, 255).astype(np.uint8)).save(jpeg, "JPEG", quality=90)
            yield f"{part}/{name}", jpeg.getvalue()
        listed = [{"id": number, "name": name} for name, number in categories.items()]
        coco = {"images": images, "annotations": annotations, "categories": listed}
        yield f"annotations/instances_{part}.json", json.dumps(coco).encode()


FORMAT = Format(
    VwwSettings,
    Layout(
        TASK.title,
        {
            "annotations/instances_train2014.json": r"instances_train2014\.json",
            "annotations/instances_val2014.json": r"instances_val2014\.json",
            "train2014/*.jpg": r"COCO_train2014_\d+\.jpg",
            "val2014/*.jpg": r"COCO_val2014_\d+\.jpg",
        },
        "Give train2014.zip, val2014.zip and annotations_trainval2014.zip as a list or a folder",
    ),
    read_splits,
    _standin_files,
)
