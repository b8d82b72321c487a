from collections import Counter

import numpy as np
import pytest

from opjoule.common.errors import OpjouleError
from opjoule.common.files import read_json
from opjoule.datasets.audio import wav_bytes
from opjoule.datasets.splits import SPLIT_NAMES, load_split
from opjoule.datasets.tasks import KEYWORDS
from tests.datasets.releases import acquired, files_of, prepared, prepared_from

pytestmark = pytest.mark.slow

TASK = "speech_commands"


def test_the_official_lists_give_the_papers_counts(tmp_path, reference_data):
    files = {name: content for name, content in files_of(TASK).items() if "/testing" not in name}
    clip = wav_bytes(np.ones(8))
    for name in ("validation_list.txt", "testing_list.txt"):
        files[name] = (reference_data / f"samples/official_v0.02_{name}").read_bytes()
        files |= dict.fromkeys(files[name].decode().split(), clip)
    out = prepared_from(tmp_path, TASK, files)
    validation, test = (load_split(out, name) for name in ("validation", "test"))
    assert (len(validation), len(test)) == (4443, 4888)
    assert np.bincount(test.labels)[10:].tolist() == [407, 407]


def test_the_real_sample(tmp_path, reference_data):
    acquired(tmp_path, TASK, reference_data / "samples/speech_commands_sample.tar.gz")
    out = prepared(tmp_path, TASK)
    speakers = []
    for name, each in zip(SPLIT_NAMES, (160, 25, 30), strict=True):
        split = load_split(out, name)
        assert np.bincount(split.labels).tolist() == [each] * 12
        for id_, label in zip(split.ids, split.labels, strict=True):
            word = id_.partition("/")[0]
            other = 10 if word == "_background_noise_" else 11
            assert label == (KEYWORDS.index(word) if word in KEYWORDS else other)
        speakers += {id_.split("/")[1][:8] for id_ in split.ids if "_nohash_" in id_}
    assert max(Counter(speakers).values()) == 1


def test_the_splits_silences_share_no_sample(standins):
    indices = read_json(standins / "prepared" / TASK / "indices.json")
    fit, validation, test = (
        [int(id_.split("@")[1].split("*")[0]) for id_ in indices[name] if "@" in id_]
        for name in SPLIT_NAMES
    )
    assert max(fit) + 16_000 <= min(validation) and max(validation) + 16_000 <= min(test)


def test_lists_as_editors_save_them(tmp_path):
    files = files_of(TASK)
    clean = read_json(prepared_from(tmp_path / "clean", TASK, files) / "indices.json")
    windows = files["testing_list.txt"].replace(b"\n", b" \r\n\r\n").replace(b"/", b"\\")
    files["testing_list.txt"] = b"\xef\xbb\xbf" + windows
    found = [b"./" + line for line in files["validation_list.txt"].split()]
    files["validation_list.txt"] = b"\n".join([*found, b"yes/absent_nohash_0.wav"])
    assert read_json(prepared_from(tmp_path / "saved", TASK, files) / "indices.json") == clean


@pytest.mark.parametrize(
    ("changed", "removed", "message"),
    [
        ({"validation_list.txt": b"go/testing00001_nohash_0.wav"}, "?", "both name go/testing"),
        ({"testing_list.txt": b""}, "?", "test split .* has no clip of down, go"),
        ({"testing_list.txt": "yes/a.wav".encode("utf-16")}, "?", "Line 1 of testing_list.txt"),
        ({"testing_list.txt": b"\ngo/a_nohash_0.wav,go/b_nohash_0.wav"}, "?", "Line 2 of"),
        ({}, "left/", "fit split .* has no clip of left"),
        ({}, "marvin/", "needs 2 clips of words other than"),
        ({"_background_noise_/a.wav": wav_bytes(np.ones(9))}, "_back", "lasts 10 s"),
    ],
)
def test_a_release_that_cannot_give_the_splits(tmp_path, changed, removed, message):
    files = {name: data for name, data in files_of(TASK).items() if not name.startswith(removed)}
    with pytest.raises(OpjouleError, match=message):
        prepared_from(tmp_path, TASK, files | changed)
