import gzip
import io
import json
import shutil
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opjoule.common.errors import OpjouleError
from opjoule.datasets import archives
from opjoule.datasets.acquire import acquire
from opjoule.datasets.archives import Release, archives_in
from opjoule.datasets.settings import FORMATS, DataSettings
from opjoule.datasets.tasks import TASKS
from tests.datasets.releases import SMALLEST, acquired, archive_of, files_of, hashes, tree_of

pytestmark = pytest.mark.slow

# The smallest files that pass for each release: acquiring reads names, never contents.
CIFAR = {f"cifar-10-batches-bin/data_batch_{n}.bin": bytes([n]) * 700 for n in range(1, 6)}
CIFAR["cifar-10-batches-bin/test_batch.bin"] = b"test"
RELEASES = {
    "cifar10": CIFAR,
    "speech_commands": {
        "yes/a_nohash_0.wav": b"1",
        "no/a_nohash_0.wav": b"2",
        "_background_noise_/hum.wav": b"3",
        "validation_list.txt": b"4",
        "testing_list.txt": b"5",
    },
    "vww": {
        "annotations/instances_train2014.json": b"1",
        "annotations/instances_val2014.json": b"2",
        "train2014/COCO_train2014_01.jpg": b"3",
        "val2014/COCO_val2014_02.jpg": b"4",
    },
    "toycar": {"ToyCar/train/normal_id_01_0.wav": b"1", "ToyCar/test/normal_id_01_0.wav": b"2"},
}


def contents(root, task):
    release = Release(task, archives_in(root / "data" / task), FORMATS[task].layout)
    return sorted(release.scan(keep=lambda name: True)[1].values())


def identity(path):
    stat = path.stat()
    return stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_mode, stat.st_nlink


def from_a_mac(files):
    """With resource forks beside each file and in __MACOSX, as tar and Finder write them."""
    forks = {"/._".join(f"./{name}".rsplit("/", 1)): b"fork" for name in files}
    return files | forks | {f"__MACOSX/{name}": b"fork" for name in files} | {".DS_Store": b""}


def gunzipped(folder, files):
    packed = archive_of(folder / "release.tar.gz", files)
    (folder / "release.tar").write_bytes(gzip.decompress(packed.read_bytes()))
    return folder / "release.tar"


def among_downloads(folder, files):
    archive_of(folder / "holiday.zip", {"beach.jpg": b"photo"})
    (folder / "broken.zip").write_bytes(b"PK")
    return archive_of(folder / "release (1).zip", files).parent


def linked(folder, files):
    tree_of(folder / "disk", files)
    (folder / "links").mkdir()
    for entry in (folder / "disk").iterdir():
        (folder / "links" / entry.name).symlink_to(entry)
    return folder / "links"


FORMS = {
    "zip": lambda at, files: archive_of(at / "release.zip", files),
    "tar.gz": lambda at, files: archive_of(at / "release.tgz", files),
    "gunzipped by the browser": gunzipped,
    "named by wget": lambda at, files: archive_of(at / "a.zip", files).rename(at / "a.zip?dl=1"),
    "wrapped": lambda at, f: archive_of(at / "a.zip", {f"my data/v2/{n}": f[n] for n in f}),
    "backslashes": lambda at, f: archive_of(at / "a.zip", {n.replace("/", "\\"): f[n] for n in f}),
    "from a mac": lambda at, files: archive_of(at / "a.tar.gz", from_a_mac(files)),
    "unpacked": tree_of,
    "unpacked on a mac, wrapped": lambda at, files: tree_of(at / "top", from_a_mac(files)).parent,
    "linked": linked,
    "among downloads": among_downloads,
    "beside its unpacked self": lambda at, f: archive_of(tree_of(at, f) / "a.zip", f).parent,
}


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_source_gives_the_same_files(tmp_path, task, form):
    source = FORMS[form](tmp_path / "my données", RELEASES[task])
    manifest = acquired(tmp_path, task, source)
    assert contents(tmp_path, task) == sorted(RELEASES[task].values())
    assert not manifest["standin"]
    listed = {name: file["sha256"] for name, file in manifest["files"].items()}
    assert hashes(tmp_path / "data" / task) == listed


def coco_zips(folder):
    parts = {"annotations": "annotations_trainval2014", "train": "train2014", "val": "val2014"}
    files = RELEASES["vww"]
    return [
        archive_of(folder / f"{name}.zip", {n: files[n] for n in files if n.startswith(start)})
        for start, name in parts.items()
    ]


@pytest.mark.parametrize("form", ["list", "folder", "partly unpacked", "mixed"])
def test_cocos_three_archives(tmp_path, form):
    zips = coco_zips(tmp_path / "coco")
    if form in ("partly unpacked", "mixed"):
        shutil.unpack_archive(zips[0], tmp_path / "coco")
    if form == "mixed":
        zips[0].unlink()
    acquired(tmp_path, "vww", zips if form == "list" else "coco")
    assert contents(tmp_path, "vww") == [b"1", b"2", b"3", b"4"]


def test_a_missing_part_is_named(tmp_path):
    with pytest.raises(OpjouleError, match=r"lacks val2014/\*.jpg. Give train2014.zip"):
        acquired(tmp_path, "vww", coco_zips(tmp_path)[:2])


def test_other_dcase_machines_are_not_taken_for_toycar(tmp_path):
    others = {f"{kind}/test/normal_id_02_0.wav": b"other" for kind in ("fan", "ToyConveyor")}
    acquired(tmp_path, "toycar", tree_of(tmp_path / "dev_data", RELEASES["toycar"] | others))
    assert contents(tmp_path, "toycar") == [b"1", b"2"]


@pytest.mark.parametrize("typed", ["~/sets/cifar.zip", "../sets/cifar.zip", "../sets/"])
def test_the_manifest_holds_only_the_path_as_typed(tmp_path, monkeypatch, typed):
    monkeypatch.setenv("HOME", str(tmp_path))
    archive_of(tmp_path / "sets/cifar.zip", CIFAR)
    (tmp_path / "study").mkdir()
    manifest = acquired(tmp_path / "study", "cifar10", typed)
    assert manifest["source"] == typed and list(manifest["files"]) == ["cifar.zip"]
    assert tmp_path.name not in json.dumps(manifest)


def test_the_users_archive_is_neither_linked_nor_touched(tmp_path):
    source = archive_of(tmp_path / "cifar.zip", CIFAR)
    before = identity(source)
    acquired(tmp_path, "cifar10", source)
    (tmp_path / "data/cifar10/cifar.zip").chmod(0o444)  # as DVC does
    acquired(tmp_path, "cifar10", "standin", standin_examples=50)
    assert identity(source) == before
    assert list(hashes(tmp_path / "data")) == ["cifar10/cifar10-standin.tar"]


@pytest.mark.parametrize("form", ["zip", "unpacked", "standin"])
def test_an_unchanged_task_is_left_alone(tmp_path, monkeypatch, form):
    source = FORMS[form](tmp_path / "source", CIFAR) if form in FORMS else form
    manifest = acquired(tmp_path, "cifar10", source)
    (archive,) = archives_in(tmp_path / "data/cifar10")
    before = identity(archive)
    shutil.rmtree(tmp_path / ".work")  # as in a fresh clone after `dvc pull`
    assert acquired(tmp_path, "cifar10", source) == manifest
    monkeypatch.setattr(archives, "members", pytest.fail)
    assert acquired(tmp_path, "cifar10", source) == manifest
    assert identity(archive) == before


@pytest.mark.parametrize("harm", ["removed", "overwritten", "joined by another"])
def test_harmed_data_is_restored(tmp_path, harm):
    source = archive_of(tmp_path / "cifar.zip", CIFAR)
    acquired(tmp_path, "cifar10", source)
    before = hashes(tmp_path / "data")
    if harm == "removed":
        shutil.rmtree(tmp_path / "data")
    else:
        name = "cifar.zip" if harm == "overwritten" else "other.zip"
        (tmp_path / "data/cifar10" / name).write_bytes(b"junk")
    acquired(tmp_path, "cifar10", source)
    assert hashes(tmp_path / "data") == before


@pytest.mark.parametrize("form", ["zip", "unpacked"])
def test_a_changed_source_is_noticed(tmp_path, form):
    source = FORMS[form](tmp_path / "source", CIFAR)
    before = acquired(tmp_path, "cifar10", source)
    FORMS[form](tmp_path / "source", CIFAR | {"cifar-10-batches-bin/test_batch.bin": b"changed"})
    assert acquired(tmp_path, "cifar10", source) != before
    assert b"changed" in contents(tmp_path, "cifar10")


def test_an_archive_put_in_the_data_folder_by_hand_is_not_lost(tmp_path, caplog):
    acquired(tmp_path, "cifar10", archive_of(tmp_path / "ours.zip", CIFAR))
    content = archive_of(tmp_path / "data/cifar10/theirs.zip", CIFAR).read_bytes()
    acquired(tmp_path, "cifar10", "standin", standin_examples=50)
    assert list(hashes(tmp_path / "data")) == ["cifar10/cifar10-standin.tar"]
    (aside,) = tmp_path.glob(".work/**/*.zip")
    assert aside.read_bytes() == content and f"moved to {aside}" in caplog.text


def test_a_pulled_copy_serves_where_its_source_is_absent(tmp_path):
    archive_of(tmp_path / "trainer/cifar.zip", CIFAR)
    manifest = acquired(tmp_path / "trainer", "cifar10", "cifar.zip")
    laptop = tmp_path / "laptop"
    shutil.copytree(tmp_path / "trainer/data", laptop / "data")
    assert acquired(laptop, "cifar10", "cifar.zip", seed=1, earlier=manifest) == manifest
    with pytest.raises(OpjouleError, match=r"other\.zip, does not exist"):
        acquired(laptop, "cifar10", "other.zip", earlier=manifest)
    edited(laptop / "data/cifar10/cifar.zip", flipped)
    with pytest.raises(OpjouleError, match=r"cifar\.zip, does not exist"):
        acquired(laptop, "cifar10", "cifar.zip", earlier=manifest)
    archive_of(laptop / "cifar.zip", CIFAR | {"cifar-10-batches-bin/test_batch.bin": b"changed"})
    assert acquired(laptop, "cifar10", "cifar.zip", earlier=manifest) != manifest


def test_experiments_side_by_side_each_get_their_own_data(tmp_path):
    settings = DataSettings.parse({"cifar10": {"standin_examples": 50}}, "params.yaml")

    def made(seed, work):
        acquire("cifar10", settings, seed, tmp_path / f"{work}{seed}", tmp_path / work, tmp_path)
        return hashes(tmp_path / f"{work}{seed}")

    with ThreadPoolExecutor(4) as threads:
        together = list(threads.map(made, range(4), ["shared"] * 4))
    assert together == [made(seed, "alone") for seed in range(4)]


def edited(path, change):
    path.write_bytes(change(path.read_bytes()))
    return path


def flipped(content):
    return content.replace(b"\x03" * 8, b"\x04" * 8, 1)


def with_link(at):
    with tarfile.open(at / "a.tar", "w") as tar:
        entry = tarfile.TarInfo("test_batch.bin")
        entry.type, entry.linkname = tarfile.SYMTYPE, "../elsewhere"
        tar.addfile(entry, io.BytesIO())
    return at / "a.tar"


def with_password(at):
    with zipfile.ZipFile(at / "a.zip", "w") as zipped:
        zipped.writestr("test_batch.bin", b"secret")
        zipped.getinfo("test_batch.bin").flag_bits |= 1
    return at / "a.zip"


BAD_SOURCES = {
    "absent.zip, does not exist": lambda at: at / "absent.zip",
    "offical, does not exist.*`official`": lambda at: "offical",
    "~nobody-here/a.zip, does not exist": lambda at: "~nobody-here/a.zip",
    "Found no CIFAR-10 archive": lambda at: at,
    "whose files are replaced": lambda at: "data/cifar10/good.zip",
    "a.zip is cut off": lambda at: edited(archive_of(at / "a.zip", CIFAR), lambda b: b[:-30]),
    "a.tgz is cut off": lambda at: edited(archive_of(at / "a.tgz", CIFAR), lambda b: b[:-4]),
    "release.tar is cut off": lambda at: edited(gunzipped(at, CIFAR), lambda b: b[: 17 * 512]),
    "b.zip is cut off or damaged": lambda at: edited(archive_of(at / "b.zip", CIFAR), flipped),
    "b.tgz is cut off or damaged": lambda at: edited(archive_of(at / "b.tgz", CIFAR), flipped),
    "not a zip or tar.*<html>": lambda at: tree_of(at, {"a.zip": b"<html>404"}) / "a.zip",
    "not a zip or tar.*b''": lambda at: tree_of(at, {"a.zip": b""}) / "a.zip",
    "'../x', which leads outside": lambda at: archive_of(at / "a.zip", CIFAR | {"../x": b""}),
    "'/x', which leads outside": lambda at: archive_of(at / "a.tgz", CIFAR | {"/x": b""}),
    "'a/../../x', which leads": lambda at: archive_of(at / "a.tgz", {"a\\..\\..\\x": b""}),
    "is a link, not a file": with_link,
    "it is encrypted": with_password,
    "binary version": lambda at: archive_of(at / "a.tgz", {"cifar-10-batches-py/test_batch": b""}),
    "twice: .* in a.zip": lambda at: archive_of(at / "a.zip", CIFAR | {"x/test_batch.bin": b""}),
    "twice: .*x/test_batch.bin": lambda at: tree_of(at, CIFAR | {"x/test_batch.bin": b""}),
    "two archives named a.zip": lambda at: [archive_of(at / n / "a.zip", CIFAR) for n in "xy"],
    "holds 2,000 bytes": lambda at: archive_of(at / "a.zip", {"test_batch.bin": bytes(2000)}),
}


@pytest.mark.parametrize("message", BAD_SOURCES)
def test_a_bad_source_is_explained_and_costs_nothing(tmp_path, monkeypatch, message):
    monkeypatch.setattr(archives, "MAX_FILE_BYTES", 1000)
    acquired(tmp_path, "cifar10", archive_of(tmp_path / "good.zip", CIFAR))
    (tmp_path / "bad").mkdir()
    source = BAD_SOURCES[message](tmp_path / "bad")
    before = hashes(tmp_path)
    with pytest.raises(OpjouleError, match=message):
        acquired(tmp_path, "cifar10", source)
    assert hashes(tmp_path) == before


@given(kept=st.floats(0, 1, exclude_max=True), name=st.sampled_from(["a.zip", "a.tar.gz"]))
def test_an_archive_cut_anywhere_never_passes(tmp_path_factory, kept, name):
    archive = archive_of(tmp_path_factory.mktemp("cut") / name, CIFAR)
    edited(archive, lambda content: content[: int(len(content) * kept)])
    with pytest.raises(OpjouleError, match=name):
        Release("cifar10", [archive], FORMATS["cifar10"].layout).verify()


@pytest.mark.parametrize("harm", ["version", "name", "lost start"])
def test_a_zip_with_a_wrong_directory_is_called_damaged(tmp_path, harm):
    archive = archive_of(tmp_path / "a.zip", {"é/test_batch.bin": b"1", **CIFAR})
    content = archive.read_bytes()
    entry = content.index(b"PK\x01\x02")
    at = {"version": entry + 6, "name": entry + 46, "lost start": entry - 1}[harm]
    archive.write_bytes(content[:at] + b"\xff" * (harm != "lost start") + content[at + 1 :])
    with pytest.raises(OpjouleError, match=r"a\.zip is cut off or damaged"):
        acquired(tmp_path, "cifar10", archive)


def test_a_copy_that_would_not_fit_is_not_begun(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2000))
    with pytest.raises(OpjouleError, match=r"needs 4.\d\dkB.* has 2.00kB free. Make room"):
        acquired(tmp_path, "cifar10", archive_of(tmp_path / "cifar.zip", CIFAR))
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize("task", TASKS)
def test_standins_depend_on_the_seed_alone(tmp_path, task):
    def made(folder, seed):
        return acquired(tmp_path / folder, task, "standin", seed, standin_examples=SMALLEST[task])

    first = made("a", 1)
    assert first["standin"] and first == made("b", 1) != made("a", 2)


def test_a_standin_stays_one_when_given_by_path(tmp_path, standins):
    (archive,) = archives_in(standins / "data/vww")
    assert acquired(tmp_path, "vww", archive)["standin"]
    shutil.unpack_archive(archive, tmp_path / "unpacked")
    assert acquired(tmp_path, "vww", "unpacked")["standin"]
    assert not acquired(tmp_path, "vww", archive_of(tmp_path / "a.zip", files_of("vww")))["standin"]
