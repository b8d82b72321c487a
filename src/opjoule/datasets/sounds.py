"""A task of the user's own: a folder of sound files for each class, with Speech Commands' input."""

from functools import partial

import numpy as np
from pydantic import Field

from opjoule.common.errors import OpjouleError
from opjoule.datasets.archives import Layout, Release
from opjoule.datasets.audio import RATE_HZ, Floats, mfcc, read_sound
from opjoule.datasets.folders import FolderSettings, label_files, list_files, read_files
from opjoule.datasets.formats import Format
from opjoule.datasets.own import draw_splits
from opjoule.datasets.speech_commands import NOISE_FOLDER, SPEAKER
from opjoule.datasets.splits import Examples

_UNREAD_ENDINGS = r"\.(?i:m4a|aac|wma|amr|3gp|webm)"
_ADVICE = "Give a folder that holds one folder of sound files for each class"


class SoundsSettings(FolderSettings):
    seconds: float = Field(default=1.0, ge=0.1, le=30)
    """The length of an example. A shorter clip is padded, and a longer gives its loudest part."""


def read_splits(release: Release, settings: SoundsSettings, seed: int) -> dict[str, Examples]:
    """Speech Commands' conventions hold: its noise is no class, and its names give the speaker."""
    listed = list_files(release, _UNREAD_ENDINGS, "WAV or FLAC")
    if not (names := [name for name in listed if NOISE_FOLDER not in name.split("/")]):
        raise OpjouleError(f"The source of {release.task} holds only {NOISE_FOLDER}. {_ADVICE}.")
    if not settings.subject and all(map(SPEAKER.search, names)):
        settings = settings.model_copy(update={"subject": SPEAKER})
    files = label_files(release, names, settings)
    length = round(settings.seconds * RATE_HZ)
    blank = mfcc(np.zeros(length), length)[..., None]
    data = read_files(release, files, blank, partial(_features, length), _outline)
    return draw_splits(release.task, data, settings, seed)


def _features(length: int, content: bytes) -> np.ndarray:
    from scipy.signal import resample_poly  # a slow import

    channels, rate_hz = read_sound(content)
    samples = resample_poly(channels.mean(axis=1), RATE_HZ, rate_hz)
    return mfcc(_loudest(samples, length), length)[..., None]


def _loudest(samples: Floats, length: int) -> Floats:
    """A recording may begin with seconds of silence."""
    if len(samples) <= length:
        return samples
    energy = np.cumsum(np.square(np.pad(samples - samples.mean(), (1, 0))))
    start = int(np.argmax(energy[length:] - energy[:-length]))
    return samples[start : start + length]


def _outline(features: np.ndarray) -> np.ndarray:
    """At most 50 frames, evenly spread."""
    return features[:: len(features) // 50 + 1]


FORMAT = Format(
    SoundsSettings,
    Layout(
        "audio",
        {"<class>/<sound file>": r"[^/]+\.(?i:wav|flac|ogg|opus|mp3|aiff?)"},
        _ADVICE,
        optional=(f"[^/]+{_UNREAD_ENDINGS}",),
        whole_paths=True,
    ),
    read_splits,
)
