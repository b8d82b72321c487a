import io
import json
import tracemalloc
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from opjoule.common.errors import OpjouleError
from opjoule.datasets import vww
from opjoule.datasets.archives import Release
from opjoule.datasets.splits import SPLIT_NAMES, load_split
from opjoule.datasets.vww import VwwSettings
from tests.datasets.releases import acquired, files_of, prepared, prepared_from

pytestmark = pytest.mark.slow

CATEGORIES = {"person": 1, "tie": 32, "chair": 62}
FIT_IMAGE = "train2014/COCO_train2014_000000000002.jpg"


def annotations(objects, file_name="a.jpg", **more):
    """One image of 10,000 pixels."""
    coco = {
        "images": [{"id": 7, "file_name": file_name, "width": 200, "height": 50}],
        "categories": [{"id": number, "name": name} for name, number in CATEGORIES.items()],
        "annotations": [
            {"image_id": 7, "category_id": CATEGORIES[name], "area": area, **more}
            for name, area in objects
        ],
    }
    return json.dumps(coco).encode()


@pytest.mark.parametrize(
    ("objects", "stratum"),
    [
        ([], "plain_negative"),
        ([("chair", 9000)], "plain_negative"),
        ([("chair", 9000), ("tie", 1)], "difficult_negative"),
        ([("person", 50)], None),
        ([("person", 40), ("person", 40), ("tie", 900)], None),
        ([("person", 51), ("person", 1), ("tie", 900)], "small_person"),
        ([("person", 501)], "medium_person"),
        ([("person", 2001)], "large_person"),
    ],
)
def test_the_largest_person_decides(objects, stratum):
    assert vww.read_strata("a.json", annotations(objects)).get("a.jpg") == stratum


def test_the_image_that_is_known_to_be_damaged_is_left_out():
    assert vww.read_strata("a.json", annotations([], vww.DAMAGED_IMAGE)) == {}


def test_outlines_are_not_kept_in_memory():
    content = annotations([("person", 60)] * 300, segmentation=[[1.5] * 200])
    tracemalloc.start()
    vww.read_strata("a.json", content)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 2 * len(content)  # keeping them takes over 7 times


def test_the_real_sample(tmp_path, reference_data, caplog):
    sample = reference_data / "samples/coco2014_sample.tar.gz"
    _, files = Release("vww", [sample], vww.FORMAT.layout).scan(
        keep=lambda name: name.endswith(".json")
    )
    for part, counts in (("train", (143, 176)), ("val", (198, 97))):
        strata = vww.read_strata(part, files[f"instances_{part}2014.json"])
        kinds = Counter(stratum.partition("_")[2] for stratum in strata.values())
        assert (kinds["person"], kinds["negative"]) == counts
        assert len(set(strata.values())) == 5
    listed = {each["name"] for each in json.loads(files["instances_val2014.json"])["categories"]}
    assert listed > vww.DIFFICULT_CATEGORIES
    acquired(tmp_path, "vww", sample)
    out = prepared(tmp_path, "vww")
    for name, each, part in zip(SPLIT_NAMES, (143, 37, 60), ("train", "val", "val"), strict=True):
        split = load_split(out, name)
        assert np.bincount(split.labels).tolist() == [each, each]
        assert all(id_.startswith(f"COCO_{part}2014") for id_ in split.ids)
    assert "gives 120 of the 2,000 test images" in caplog.text


def strata_of(part, people, others):
    return {
        f"{part}{index}": "small_person" if index < people else "plain_negative"
        for index in range(people + others)
    }


def test_a_release_of_the_official_size_gives_the_papers_counts():
    training, held_out = strata_of("train", 39_000, 37_000), strata_of("val", 18_000, 18_000)
    chosen = vww.choose_images(training, held_out, VwwSettings(), seed=0)
    assert [len(chosen[name]) for name in SPLIT_NAMES] == [16_000, 2000, 2000]


@given(st.integers(61, 300), st.integers(61, 300), st.integers(1, 200), st.integers(60, 200))
def test_splits_are_balanced_disjoint_and_hold_a_bank(people, others, validation, test):
    sizes = VwwSettings(validation_examples=2 * validation, test_examples=2 * test)
    held_out = strata_of("val", people, others)
    chosen = vww.choose_images(strata_of("train", 3, 5), held_out, sizes, seed=0)
    assert not set(chosen["validation"]) & set(chosen["test"])
    assert 120 <= len(chosen["test"]) <= 2 * test
    assert 2 <= len(chosen["validation"]) <= 2 * validation
    assert len(chosen["validation"] + chosen["test"]) == 2 * min(people, others, validation + test)
    for name in ("validation", "test"):
        kinds = Counter(held_out[image] for image in chosen[name])
        assert kinds["small_person"] == kinds["plain_negative"]


def test_too_few_images_for_a_bank():
    with pytest.raises(OpjouleError, match="val2014 has 90 images with a person and 60 without"):
        vww.choose_images(strata_of("train", 3, 5), strata_of("val", 90, 60), VwwSettings(), 0)


@pytest.mark.parametrize(("mode", "format"), [("L", "JPEG"), ("CMYK", "JPEG"), ("RGBA", "PNG")])
def test_images_that_are_not_colour_jpegs(tmp_path, mode, format):
    file = io.BytesIO()
    Image.new("RGB", (640, 427), (90, 90, 90)).convert(mode).save(file, format)
    out = prepared_from(tmp_path, "vww", files_of("vww") | {FIT_IMAGE: file.getvalue()})
    fit = load_split(out, "fit")
    np.testing.assert_allclose(fit.examples.values[fit.ids.index(FIT_IMAGE[10:])], 90, atol=2)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        (FIT_IMAGE, lambda content: content[:900], "000002.jpg is cut off"),
        (FIT_IMAGE, lambda content: None, "lacks 1 of the images .*000002.jpg"),
        ("annotations/instances_val2014.json", lambda text: text[:-9], "val2014.json is cut off"),
        ("annotations/instances_val2014.json", lambda text: b"[]", "not a COCO instances file"),
        (
            "annotations/instances_val2014.json",
            lambda text: files_of("vww")["annotations/instances_train2014.json"],
            "both name COCO_train2014",
        ),
    ],
)
def test_a_bad_file_is_named(tmp_path, name, change, message):
    files = files_of("vww")
    if content := change(files.pop(name)):
        files[name] = content
    with pytest.raises(OpjouleError, match=message):
        prepared_from(tmp_path, "vww", files)
