"""Tasks of the user's own with `format: audio`."""

import io

import numpy as np
import pytest
import soundfile

from opjoule.common.errors import OpjouleError
from opjoule.datasets.audio import mfcc
from tests.datasets.releases import tree_of
from tests.datasets.test_own_tasks import all_values, prepared


def chord(seed, rate_hz=16_000, seconds=1.0):
    """The same sound at any rate."""
    random, time_s = np.random.default_rng(seed), np.arange(rate_hz * seconds) / rate_hz
    tones = np.sin(2 * np.pi * np.outer(time_s, random.uniform(50, 3500, 30)))
    return tones @ random.uniform(0, 0.03, 30)


def encoded(samples, rate_hz=16_000, kind="WAV"):
    file = io.BytesIO()
    soundfile.write(file, samples, rate_hz, format=kind)
    return file.getvalue()


CLIPS = {
    f"{('hum', 'whistle')[n % 2]}/s{n % 7}_nohash_{n}.wav": encoded(chord(n, seconds=0.2))
    for n in range(42)
}


def from_sounds(root, files, **settings):
    tree_of(root / "sounds", files)
    return prepared(root, format="audio", source="sounds", **settings)


def test_folders_are_classes_and_speakers_stay_in_one_split(tmp_path):
    noise = {f"_background_noise_/{n}.wav": encoded(chord(99 + n)) for n in range(4)}
    splits = from_sounds(tmp_path, CLIPS | noise)
    task = splits["fit"].definition
    assert (task.input_shape, task.class_names) == ((49, 10, 1), ("hum", "whistle"))
    speakers = [{id_.split("/")[1][:2] for id_ in split.ids} for split in splits.values()]
    assert sum(map(len, speakers)) == 7 and set(splits["test"].examples.subjects) == speakers[2]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("stereo.WAV", encoded(np.column_stack([chord(99, 44_100)] * 2), 44_100)),
        ("phone.flac", encoded(chord(99, 8000), 8000, "FLAC")),
        ("late.aiff", encoded(np.pad(chord(99), (40_000, 9000)), kind="AIFF")),
    ],
    ids=["stereo", "phone", "late"],
)
def test_sounds_as_people_save_them_give_the_built_in_features(tmp_path, name, content):
    found = all_values(from_sounds(tmp_path, CLIPS | {f"hum/{name}": content}))
    wanted = mfcc(chord(99))
    assert np.abs(found[f"hum/{name}"][..., 0] - wanted).mean() < 0.05 * np.abs(wanted).mean()


def test_a_clip_in_two_formats_counts_once(tmp_path):
    copies = {
        name.replace(".wav", ".ogg"): encoded(soundfile.read(io.BytesIO(clip))[0], kind="OGG")
        for name, clip in CLIPS.items()
    }
    assert len(all_values(from_sounds(tmp_path, CLIPS | copies, seconds=0.2))) == 42


def test_classes_and_seconds_choose_what_is_used(tmp_path):
    digits = {f"{n % 3}/{n}.wav": clip for n, clip in enumerate(CLIPS.values())}
    task = from_sounds(tmp_path, digits, classes=[0, 2], seconds=2)["fit"].definition
    assert (task.input_shape, task.class_names) == ((99, 10, 1), ("0", "2"))


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"<html>", "is not a readable sound file"), (encoded(chord(0))[:999], "is cut off")],
    ids=["page", "cut"],
)
def test_a_broken_file_is_named(tmp_path, content, message):
    with pytest.raises(OpjouleError, match=f"hum/bad.wav. The first {message}"):
        from_sounds(tmp_path, CLIPS | {"hum/bad.wav": content})


def test_sounds_given_as_images_name_the_format(tmp_path):
    tree_of(tmp_path / "sounds", CLIPS)
    with pytest.raises(OpjouleError, match="`format: audio`"):
        prepared(tmp_path, format="images", source="sounds", size=8)
