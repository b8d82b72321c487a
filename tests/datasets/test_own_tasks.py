"""Tasks of the user's own: folders of images, and arrays with labels."""

import importlib
import io
import re
import shutil
import struct
import tracemalloc
import zlib
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from opjoule.common.errors import OpjouleError
from opjoule.common.files import read_json
from opjoule.datasets.acquire import acquire
from opjoule.datasets.archives import write_archive
from opjoule.datasets.banks import calibration_inputs, write_bank
from opjoule.datasets.prepare import prepare
from opjoule.datasets.settings import DataSettings
from opjoule.datasets.splits import SPLIT_NAMES, load_split
from tests.datasets.releases import archive_of, hashes

RANDOM = np.random.default_rng(0)
WINDOWS = {
    "x": RANDOM.normal(size=(900, 8, 3)),
    "y": np.repeat([3, 5, 10], [600, 250, 50]),
    "person": np.arange(900) % 9,
}


def encoded(pixels, kind="PNG", **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind, **options)
    return file.getvalue()


def noise(*shape):
    return RANDOM.integers(256, size=shape or (6, 4, 3), dtype=np.uint8)


PHOTOS = {f"{pet}/p{n % 6}_{n}.png": encoded(noise()) for pet in ("cat", "dog") for n in range(30)}


def prepared(root, seed=0, **entry):
    settings = DataSettings.parse({"mine": entry}, "params.yaml")
    acquire("mine", settings, seed, root / "data", root / "work", root)
    prepare("mine", settings, seed, root / "data", root / "out")
    write_bank("mine", root / "out", seed, root / "out/bank.npy")
    return {name: load_split(root / "out", name) for name in SPLIT_NAMES}


def from_images(root, files, **settings):
    for name, content in files.items():
        (root / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        (root / "photos" / name).write_bytes(content)
    return prepared(root, **{"format": "images", "source": "photos", "size": [6, 4]} | settings)


def from_arrays(root, arrays, **settings):
    root.mkdir(exist_ok=True)
    np.savez_compressed(root / "windows.npz", **arrays)
    return prepared(root, format="arrays", source="windows.npz", **settings)


def test_arrays_are_split_by_class_and_the_bank_makes_up_for_a_rare_one(tmp_path):
    splits = from_arrays(tmp_path, WINDOWS)
    task = splits["test"].definition
    assert (task.input_shape, task.class_names) == ((8, 3), ("3", "5", "10"))
    assert np.bincount(splits["test"].labels).tolist() == [120, 50, 10]
    assert np.bincount(splits["validation"].labels).tolist() == [48, 20, 4]
    assert len({id_ for split in splits.values() for id_ in split.ids}) == 900
    bank = read_json(tmp_path / "out/bank.json")
    assert Counter(bank["labels"]) == {0: 60, 1: 50, 2: 10} and len(set(bank["ids"])) == 120
    assert bank["labels"][:6] == [0, 1, 2] * 2


def test_the_seed_decides_the_splits_and_the_test_split_reaches_nothing_else(tmp_path):
    first = from_arrays(tmp_path / "a", WINDOWS)
    assert from_arrays(tmp_path / "b", WINDOWS, seed=1)["test"].ids != first["test"].ids
    changed = WINDOWS["x"].copy()
    changed[[int(id_[2:-1]) for id_ in first["test"].ids]] += 9
    second = from_arrays(tmp_path / "c", WINDOWS | {"x": changed})
    before, after = hashes(tmp_path / "a/out"), hashes(tmp_path / "c/out")
    assert {name for name in before if before[name] != after[name]} == {
        "test/values.npy",
        "bank.npy",
    }
    np.testing.assert_array_equal(*(calibration_inputs(each["fit"], 0) for each in (first, second)))


@pytest.mark.parametrize("seed", range(3))
def test_no_subject_is_in_two_splits(tmp_path, seed):
    windows = from_arrays(tmp_path / "a", WINDOWS, subject="person", seed=seed)
    people = [{int(id_[2:-1]) % 9 for id_ in split.ids} for split in windows.values()]
    assert all(people) and sum(map(len, people)) == 9
    photos = from_images(tmp_path / "b", PHOTOS, subject=r"/(p\d+)_", seed=seed)
    people = [{id_[4:6] for id_ in split.ids} for split in photos.values()]
    assert all(people) and sum(map(len, people)) == 6


@pytest.mark.parametrize("seed", range(5))
def test_subjects_of_one_class_each_give_every_split_every_class(tmp_path, seed):
    patient = np.arange(900) % 12
    arrays = WINDOWS | {"y": patient % 3, "person": patient}
    splits = from_arrays(tmp_path, arrays, subject="person", seed=seed).values()
    assert [set(split.labels) for split in splits] == [{0, 1, 2}] * 3
    assert sum(len({int(id_[2:-1]) % 12 for id_ in split.ids}) for split in splits) == 12


@pytest.mark.parametrize(
    "labels",
    [
        WINDOWS["y"][:, None],
        WINDOWS["y"].astype(float),
        np.eye(3)[WINDOWS["y"] // 5],
        np.array([b"run", b"sit", b"walk"])[WINDOWS["y"] // 5],
    ],
)
def test_labels_as_people_save_them(tmp_path, labels):
    splits = from_arrays(tmp_path, {"X": WINDOWS["x"], "act": labels}, inputs="X", labels="act")
    assert np.bincount(splits["test"].labels).tolist() == [120, 50, 10]


@pytest.mark.parametrize(
    ("arrays", "settings", "message"),
    [
        ({}, {"labels": "label"}, "no array label. Set its `labels` to one of person, x, y"),
        ({"y": np.zeros(899)}, {}, "x has 900, y has 899"),
        ({"y": RANDOM.normal(size=900)}, {}, "only classification"),
        ({"y": WINDOWS["y"].astype(object)}, {}, "cannot be read"),
        ({"y": np.zeros(900)}, {}, "only the class 0"),
        ({"y": np.minimum(np.arange(900), 1)}, {}, "1 distinct examples of the class 0"),
        ({"x": np.where(WINDOWS["x"] > 3, np.nan, WINDOWS["x"])}, {}, "not finite"),
        ({"x": np.arange(900)}, {}, "examples along the first axis"),
        ({"person": np.arange(900) % 2}, {"subject": "person"}, "a subject of its own"),
        ({}, {"test_fraction": 20}, "mine.test_fraction"),
    ],
)
def test_bad_arrays_are_explained(tmp_path, arrays, settings, message):
    with pytest.raises(OpjouleError, match=message):
        from_arrays(tmp_path, WINDOWS | arrays, **settings)


def test_a_wrapped_archive_with_clutter_gives_the_folders_bytes(tmp_path):
    splits = from_images(tmp_path / "a", PHOTOS)
    assert splits["fit"].definition.class_names == ("cat", "dog")
    assert np.load(tmp_path / "a/out/bank.npy").shape == (120, 6, 4, 3)
    clutter = ("cat/._p0_0.png", "cat/Thumbs.db", "cat/.ipynb_checkpoints/a.png", "README.md")
    files = dict(reversed(PHOTOS.items())) | dict.fromkeys(clutter, b"")
    write_archive(tmp_path / "pets.tar.gz", ((f"./my pets/{n}", c) for n, c in files.items()))
    prepared(tmp_path, format="images", source="pets.tar.gz", size=[6, 4])
    assert hashes(tmp_path / "out") == hashes(tmp_path / "a/out")


def test_images_as_cameras_and_scanners_save_them(tmp_path, caplog):
    grey, turned = noise(6, 4), Image.Exif()
    turned[274] = 3  # upside down
    files = {
        "cat/deep.PNG": encoded(grey.astype(np.uint16) * 257),
        "dog/more/turned.png": encoded(255 - grey[::-1, ::-1], exif=turned),
        "dog/large.JPG": encoded(noise(60, 50, 3), "JPEG"),
        "dog/ink.png": encoded(np.dstack([0 * grey] * 3 + [255 - grey[::-1]])),
        "dog/deep.pgm": encoded(grey[:, ::-1].astype(np.uint16) * 257, "PPM"),
        "dog/phone.HEIC": b"",
    }
    found = all_values(from_images(tmp_path, PHOTOS | files, channels=1))
    assert len(found) == 65 and "left out for their format, such as dog/phone.HEIC" in caplog.text
    np.testing.assert_array_equal(found["dog/ink.png"][..., 0], grey[::-1])
    np.testing.assert_array_equal(found["dog/deep.pgm"][..., 0], grey[:, ::-1])
    np.testing.assert_array_equal(found["cat/deep.PNG"][..., 0], grey)
    np.testing.assert_array_equal(found["dog/more/turned.png"][..., 0], 255 - grey)


def test_a_copy_never_lies_in_another_split(tmp_path):
    copies = {name.replace("/", "/copy of "): content for name, content in PHOTOS.items()}
    splits = from_images(tmp_path, PHOTOS | copies | {"dog/cat.png": PHOTOS["cat/p0_0.png"]})
    images = [values.tobytes() for split in splits.values() for values in split.examples.values]
    assert len(images) == len(set(images)) == 59


def test_an_image_that_a_trained_model_has_seen_leaves_the_test_split(tmp_path):
    files = {f"{'test' if '/p0' in n else 'training'}_set/{n}": PHOTOS[n] for n in PHOTOS}
    splits = from_images(tmp_path, files | {"test_set/cat/seen.png": PHOTOS["cat/p1_1.png"]})
    assert splits["test"].ids == sorted(name for name in files if name.startswith("test"))


@pytest.mark.parametrize(
    "path",
    [
        "trainset/{pet}/{file} val/{pet}/{file}",
        "TrainData/images/{pet}/{file} TestData/images/{pet}/{file}",
        "seg_train/seg_train/{pet}/{file} seg_test/seg_test/{pet}/{file}",
        "{pet}/train/{file} {pet}/holdout/{file}",
    ],
)
def test_splits_are_never_taken_for_classes(tmp_path, path):
    seen, held = path.split()
    files = {
        (held if "/p0" in name else seen).format(pet=name[:3], file=name[4:]): content
        for name, content in PHOTOS.items()
    }
    splits = from_images(tmp_path, files)
    assert splits["fit"].definition.class_names == ("cat", "dog")
    held_out = splits["validation" if held.startswith("val") else "test"]
    assert held_out.ids == sorted(name for name in files if "/p0" in name)


BY_PERSON = {f"{name[4:6]}/{name[:3]}/{name[7:]}": content for name, content in PHOTOS.items()}


@pytest.mark.parametrize("settings", [{"class_folder": 2}, {"subject": r"p\d"}])
def test_people_are_never_taken_for_classes(tmp_path, settings):
    with pytest.raises(OpjouleError, match=r"`class_folder: 1` \(p0, .*: 2` \(cat, dog\)"):
        from_images(tmp_path, BY_PERSON)
    splits = from_images(tmp_path, BY_PERSON, **settings)
    assert splits["fit"].definition.class_names == ("cat", "dog")
    assert sum(len({id_[:2] for id_ in split.ids}) for split in splits.values()) == 6
    assert splits["test"].examples.subjects == [id_[:2] for id_ in splits["test"].ids]


@pytest.mark.parametrize(
    ("inner", "settings"),
    [("{person}", {"subject": r"p\d"}), ("{person}", {"class_folder": 1}), ("a/b/c/d/e", {})],
)
def test_folders_inside_the_classes(tmp_path, inner, settings):
    files = {f"{n[:3]}/{inner.format(person=n[4:6])}/{n[7:]}": PHOTOS[n] for n in PHOTOS}
    splits = from_images(tmp_path, files, **settings)
    assert splits["fit"].definition.class_names == ("cat", "dog")
    assert sum(map(len, splits.values())) == 60


def all_values(splits):
    return {
        id_: values
        for split in splits.values()
        for id_, values in zip(split.ids, split.examples.values, strict=True)
    }


GREYS = {name: noise(6, 4) // (1 + index % 2) for index, name in enumerate(PHOTOS)}


@pytest.mark.parametrize(
    ("kind", "dtype", "step"),
    [("PNG", np.uint16, 4), ("TIFF", np.uint16, 16), ("PPM", np.uint16, 1), ("TIFF", "f4", 2**-8)],
)
def test_deep_images_get_the_full_range_and_keep_their_brightness(tmp_path, kind, dtype, step):
    files = {name: encoded(grey.astype(dtype) * step, kind) for name, grey in GREYS.items()}
    np.testing.assert_equal(
        all_values(from_images(tmp_path, files, channels=1)),
        {name: grey[..., None] for name, grey in GREYS.items()},
    )


def test_a_hot_pixel_does_not_blacken_every_image(tmp_path):
    files = {name: encoded(grey.astype(np.uint16) * 4) for name, grey in GREYS.items()}
    files["dog/hot.png"] = encoded(np.full((6, 4), 65535, np.uint16))
    with pytest.raises(OpjouleError, match=r"beside dog/hot.png.*Set `bits`"):
        from_images(tmp_path, files)
    found = all_values(from_images(tmp_path, files, bits=10, channels=1))
    np.testing.assert_array_equal(found["cat/p0_0.png"][..., 0], GREYS["cat/p0_0.png"])


def test_ten_bit_colour_is_refused_since_pillow_would_read_it_as_black(tmp_path):
    def png(pixels):
        rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels)
        chunks = b"IHDR" + struct.pack(">IIBBxxx", 4, 6, 16, 2), b"IDAT" + zlib.compress(rows)
        return b"\x89PNG\r\n\x1a\n" + b"".join(
            struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
            for chunk in (*chunks, b"IEND")
        )

    with pytest.raises(OpjouleError, match="16-bit colour images of mine use only their low"):
        from_images(tmp_path, {name: png(noise().astype(int) * 4) for name in PHOTOS})


@pytest.mark.parametrize(
    ("copy", "kind", "quality"),
    [("{pet}/{n}.jpg", "JPEG", 60), ("{pet}/export/IMG{n}.webp", "WEBP", 75)],
)
def test_a_picture_in_two_formats_counts_once(tmp_path, copy, kind, quality):
    files = {}
    for n in range(40):
        pet, pixels = ("cat", "dog")[n % 2], noise(32, 32, 3)
        files[f"{pet}/{n}.png"] = encoded(pixels)
        files[copy.format(pet=pet, n=n)] = encoded(pixels, kind, quality=quality)
    found = all_values(from_images(tmp_path, files, size=32))
    assert sorted(int(re.search(r"\d+", id_)[0]) for id_ in found) == list(range(40))


def test_a_fixed_cameras_pictures_in_two_formats_all_stay(tmp_path):
    scene = noise(32, 32, 3) // 2
    files = {
        f"{label}/{n}.{kind}": encoded(scene + noise(32, 32, 3) // 32, kind)
        for label, kind in (("sound", "png"), ("faulty", "bmp"))
        for n in range(20)
    }
    assert len(all_values(from_images(tmp_path, files, size=32))) == 40


@pytest.mark.slow
def test_images_are_prepared_without_holding_them_in_memory(tmp_path):
    files = {f"{n % 2}/{n}.png": encoded(noise()) for n in range(300)}
    archive_of(tmp_path / "data/photos.zip", files)
    entry = {"format": "images", "source": "photos", "size": 512, "channels": 1}
    arguments = "mine", DataSettings.parse({"mine": entry}, "test"), 0, tmp_path / "data"
    importlib.import_module("sklearn.model_selection")
    tracemalloc.start()
    prepare(*arguments, tmp_path / "out")
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 300 * 512**2 / 3


def test_a_source_too_large_for_the_disk_is_refused_before_reading(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**8))
    with pytest.raises(OpjouleError, match=r"needs 377MB, .* has 100MB free"):
        from_images(tmp_path, dict.fromkeys(PHOTOS, b"never read"), size=1024)


def test_a_class_may_be_called_train(tmp_path):
    named = {
        n.replace("cat", "test tube").replace("dog", "bullet train"): PHOTOS[n] for n in PHOTOS
    }
    cows = {f"cow/{n}.png": encoded(noise()) for n in range(9)}
    assert from_images(tmp_path / "three", named | cows)["fit"].definition.classes == 3
    splits = from_images(tmp_path, {n.replace("dog", "train"): PHOTOS[n] for n in PHOTOS})
    assert splits["fit"].definition.class_names == ("cat", "train")


def test_a_source_that_is_split_already_stays_so(tmp_path):
    files = {f"{'test' if '/p0' in n else 'Train'}/{n}": content for n, content in PHOTOS.items()}
    splits = from_images(tmp_path / "a", files)
    assert splits["test"].ids == sorted(name for name in files if name.startswith("test/"))
    assert (len(splits["fit"]), len(splits["validation"])) == (45, 5)
    with pytest.raises(OpjouleError, match="the subject cat in two of its own splits"):
        from_images(
            tmp_path / "b", files | {"val/dog/dog.png": encoded(noise())}, subject="cat|dog"
        )


@pytest.mark.parametrize(
    ("files", "settings", "message"),
    [
        (
            PHOTOS | {"cat/cut.png": PHOTOS["cat/p0_0.png"][:60]},
            {},
            "1 cannot be used: cat/cut.png. The first cannot be read as an image",
        ),
        (
            PHOTOS | {"cat/a.jpg": b"", "dog/b.JPG": b"<html>"},
            {},
            "cat/a.jpg, dog/b.JPG. The first",
        ),
        (
            {f"{part}/{n}": PHOTOS[n] for part in ("train", "test", "extra") for n in PHOTOS},
            {},
            "split into test, train, but also holds extra",
        ),
        (PHOTOS | {"cover.png": b""}, {}, "cover.png of mine is not in one of several classes"),
        ({"notes.txt": b""}, {}, "one folder of images for each class"),
        (PHOTOS, {"subject": "user"}, "finds nothing in cat/p0_0.png"),
        (PHOTOS, {"classes": ["cat", "cow"]}, "name cow, and its source has only cat, dog"),
        (
            {f"{'val' if '/p0' in n else 'test'}/{n}": PHOTOS[n] for n in PHOTOS},
            {},
            "has no `train`",
        ),
        (PHOTOS, {"subject": "("}, "mine.subject"),
        (PHOTOS, {"size": 10**6}, "mine.size"),
        (PHOTOS, {"source": "standin"}, "has no stand-in"),
        (PHOTOS, {"format": "sounds"}, "needs a `format`: images, audio, arrays"),
    ],
)
def test_bad_images_are_explained(tmp_path, files, settings, message):
    with pytest.raises(OpjouleError, match=message):
        from_images(tmp_path, files, **settings)


@pytest.mark.parametrize(
    ("scaling", "ends"), [("raw", (0, 255)), ("unit", (0, 1)), ("signed", (-1, 1))]
)
def test_a_bank_in_a_trained_models_scale_holds_the_same_examples(tmp_path, scaling, ends):
    from_images(tmp_path, PHOTOS)
    write_bank("mine", tmp_path / "out", 0, tmp_path / "other.npy", scaling)
    bank = np.load(tmp_path / "other.npy")
    assert (bank.min(), bank.max()) == pytest.approx(ends, abs=0.02 * ends[1])
    assert read_json(tmp_path / "other.json") == read_json(tmp_path / "out/bank.json")
