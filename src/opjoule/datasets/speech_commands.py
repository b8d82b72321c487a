"""Speech Commands in 12 classes: ten keywords, other words, and silence."""

import re
from collections.abc import Collection, Iterator, Mapping
from itertools import product

import numpy as np
from pydantic import Field

from opjoule.common.errors import OpjouleError
from opjoule.datasets.archives import Layout, Release
from opjoule.datasets.audio import (
    MFCC_HIGH_HZ,
    MFCC_LOW_HZ,
    RATE_HZ,
    Floats,
    mel,
    mfcc,
    read_wav,
    shaped_noise,
    wav_bytes,
)
from opjoule.datasets.formats import (
    BANK_SIZE,
    Download,
    Files,
    Format,
    TaskSettings,
    generator,
    shuffled,
)
from opjoule.datasets.splits import Examples
from opjoule.datasets.tasks import KEYWORDS, TASKS

TASK = TASKS["speech_commands"]
NOISE_FOLDER = "_background_noise_"
SPEAKER = re.compile(r"^.*/([^/]+)_nohash_\d+\.\w+$")  # in a clip's path
_LISTS = {"validation": "validation_list.txt", "test": "testing_list.txt"}
_LISTED_CLIP = re.compile(r"(?:\./)?(\w+/\w+_nohash_\d+\.wav)")
# Each split cuts its silence from its own stretch of every recording, so none shares a sample.
_NOISE_PERCENT = {"fit": (0, 80), "validation": (80, 90), "test": (90, 100)}


class SpeechCommandsSettings(TaskSettings):
    """The release's own lists fix the splits, so there is no size to choose."""

    standin_examples: int = Field(default=480, ge=24, le=50_000)
    """Fitting clips in the stand-in, rounded down to a multiple of 12."""
    downloads: tuple[Download, ...] = (
        Download(
            url="http://download.tensorflow.org/data/speech_commands_v0.02.tar.gz",
            bytes=2_428_923_189,
            sha256="af14739ee7dc311471de98f5f9d2c9191b18aedfe957f4a6ff791c709868ff58",
        ),
    )


def read_splits(
    release: Release, settings: SpeechCommandsSettings, seed: int
) -> dict[str, Examples]:
    names, kept = release.scan(lambda name: name in _LISTS.values() or _word(name) == NOISE_FOLDER)
    listed = {split: read_list(name, kept.pop(name)) for split, name in _LISTS.items()}
    noise = {name: read_wav(name, content) for name, content in kept.items()}
    chosen = choose_clips({name for name in names - set(noise) if "/" in name}, listed, seed)
    features = {
        name: mfcc(read_wav(name, content))
        for name, content in release.read([clip for clips in chosen.values() for clip in clips])
    }
    splits = {}
    for split, clips in chosen.items():
        classes = [_word(clip) if _word(clip) in KEYWORDS else "unknown" for clip in clips]
        silence = list(_silence(noise, split, classes.count("unknown"), seed))
        classes += ["silence"] * len(silence)
        splits[split] = Examples(
            values=np.stack([features[clip] for clip in clips] + [cut for _, cut in silence]),
            ids=clips + [name for name, _ in silence],
            strata=classes,
            labels=[TASK.class_names.index(name) for name in classes],
            subjects=[SPEAKER.sub(r"\1", clip) for clip in clips]
            + [name.partition("@")[0] for name, _ in silence],
        )
    return splits


def choose_clips(
    clips: Collection[str], listed: Mapping[str, set[str]], seed: int
) -> dict[str, list[str]]:
    """For each split, its K keyword clips and round(K / 10) clips of other words."""
    if both := listed["validation"] & listed["test"]:
        raise OpjouleError(
            f"validation_list.txt and testing_list.txt both name {min(both)}, so test data would "
            "steer training. Restore the release's own lists."
        )
    pools = {
        "fit": set(clips).difference(*listed.values()),
        **{split: entries.intersection(clips) for split, entries in listed.items()},
    }
    chosen = {}
    for split, pool in pools.items():
        keywords = sorted(clip for clip in pool if _word(clip) in KEYWORDS)
        others = shuffled(pool.difference(keywords), seed, f"speech_commands {split} unknown")
        unknown = round(len(keywords) / 10)
        if absent := sorted(set(KEYWORDS) - set(map(_word, keywords))):
            raise OpjouleError(
                f"The {split} split of speech_commands has no clip of {', '.join(absent)}. Check "
                "that the source has every keyword's folder, and lists that name its clips."
            )
        if len(others) < unknown:
            raise OpjouleError(
                f"The {split} split of speech_commands needs {unknown} clips of words other than "
                f"the ten keywords, and has {len(others)}. Add the other words' folders."
            )
        chosen[split] = keywords + sorted(others[:unknown])
    return chosen


def _word(clip: str) -> str:
    return clip.partition("/")[0]


def read_list(name: str, content: bytes) -> set[str]:
    """A line that is not understood is refused, as its clip would otherwise go to fitting."""
    clips = set()
    for number, line in enumerate(content.decode("utf-8-sig", "replace").splitlines(), start=1):
        if not line.strip():
            continue
        if not (found := _LISTED_CLIP.fullmatch(line.strip().replace("\\", "/"))):
            raise OpjouleError(
                f"Line {number} of {name} is {line[:60]!r}, not a clip such as "
                "yes/0a7c2a8d_nohash_0.wav. Save the list as UTF-8, with one clip to a line."
            )
        clips.add(found[1])
    return clips


def _silence(
    noise: Mapping[str, Floats], split: str, count: int, seed: int
) -> Iterator[tuple[str, Floats]]:
    """Seconds of noise at random volumes, each named <recording>@<first sample>*<gain>."""
    usable = sorted(name for name, samples in noise.items() if len(samples) >= 10 * RATE_HZ)
    if not usable:
        raise OpjouleError(
            f"No recording in {NOISE_FOLDER} lasts 10 s, which is what separate silence clips for "
            "the three splits take. Restore the release's own recordings."
        )
    random = generator(seed, f"speech_commands {split} silence")
    for index in range(count):
        name = usable[index % len(usable)]
        begin, end = (len(noise[name]) * percent // 100 for percent in _NOISE_PERCENT[split])
        start = random.integers(begin, end - RATE_HZ, endpoint=True)
        gain = random.integers(1, 1000, endpoint=True) / 1000
        yield f"{name}@{start}*{gain}", mfcc(gain * noise[name][start : start + RATE_HZ])


def _standin_files(examples: int, random: np.random.Generator) -> Files:
    """Each class is noise whose spectrum sets the signs of the cepstral coefficients."""
    low, high = mel(np.array([MFCC_LOW_HZ, MFCC_HIGH_HZ]))
    position = np.clip((mel(np.fft.rfftfreq(RATE_HZ, 1 / RATE_HZ)) - low) / (high - low), 0, 1)
    cosines = np.cos(np.pi * np.outer(np.arange(1, 10), position))
    code = np.array([1, 1, -1, 1, 1, 1, -1, -1, -1, 1, -1])  # any two shifts differ in six places
    clips = {"fit": examples // 12, "validation": 5, "testing": BANK_SIZE // 12}
    for split, count in clips.items():
        names = []
        for (shift, word), index in product(enumerate((*KEYWORDS, "marvin")), range(count)):
            gain_db = 4 * np.roll(code, shift)[:9] @ cosines
            samples = shaped_noise(gain_db + random.uniform(-3, 3), random)
            names.append(f"{word}/{split}{index:05}_nohash_0.wav")
            yield f"./{names[-1]}", wav_bytes(samples[: 15_600 if index % 10 == 9 else None])
        if split != "fit":
            yield f"./{split}_list.txt", "".join(f"{name}\n" for name in names).encode()
    yield "./_background_noise_/white_noise.wav", wav_bytes(random.normal(0, 0.002, 15 * RATE_HZ))


FORMAT = Format(
    SpeechCommandsSettings,
    Layout(
        TASK.title,
        {
            "<word>/*_nohash_*.wav": r"[^/]+/[^/]+_nohash_\d+\.wav",
            "_background_noise_/*.wav": r"_background_noise_/[^/]+\.wav",
            "validation_list.txt": r"validation_list\.txt",
            "testing_list.txt": r"testing_list\.txt",
        },
        "Give speech_commands_v0.02.tar.gz",
    ),
    read_splits,
    _standin_files,
    standin_suffix=".tar",
)
