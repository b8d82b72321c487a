"""ToyCar from DCASE 2020 task 2: log-mel spectrograms of normal and anomalous machine sounds."""

from collections import defaultdict
from itertools import product

import numpy as np
from pydantic import Field

from opjoule.common.errors import OpjouleError
from opjoule.datasets.archives import Layout, Release
from opjoule.datasets.audio import (
    RATE_HZ,
    Floats,
    log_mel,
    mel,
    read_wav,
    shaped_noise,
    wav_bytes,
)
from opjoule.datasets.formats import (
    Download,
    Files,
    Format,
    TaskSettings,
    ValidationFraction,
    shuffled,
)
from opjoule.datasets.splits import WINDOW_FRAMES, Examples
from opjoule.datasets.tasks import TASKS

TASK = TASKS["toycar"]
# DCASE 2020 gives the clips of its five other machine types the same names as ToyCar's.
_NOT_OTHER_MACHINE = "(?<!ToyConveyor/)(?<!fan/)(?<!pump/)(?<!slider/)(?<!valve/)"
# As in MLPerf Tiny, only the middle of each 11 s clip is used.
KEPT_FRAMES = slice(50, 250)


class ToycarSettings(TaskSettings):
    validation_fraction: ValidationFraction = 0.1
    """The share of each machine's training clips that is held out for validation."""
    standin_examples: int = Field(default=120, ge=8, le=10_000)
    """Training clips in the stand-in, rounded down to a multiple of 4."""
    downloads: tuple[Download, ...] = (
        Download(
            url="https://zenodo.org/record/3678171/files/dev_data_ToyCar.zip?download=1",
            bytes=1_816_443_231,
            md5="4dec75ca8d9f666aa9e4c1894a740501",
        ),
    )


def read_splits(release: Release, settings: ToycarSettings, seed: int) -> dict[str, Examples]:
    names, _ = release.scan(keep=lambda name: False)
    chosen = choose_clips(names, settings.validation_fraction, seed)
    spectrograms = {
        name: spectrogram(name, content)
        for name, content in release.read([clip for clips in chosen.values() for clip in clips])
    }
    return {
        split: Examples(
            frames=[len(spectrograms[clip]) for clip in clips],
            values=np.concatenate([spectrograms.pop(clip) for clip in clips]),
            ids=clips,
            strata=[_stratum(clip) for clip in clips],
        )
        for split, clips in chosen.items()
    }


def choose_clips(names: set[str], validation_fraction: float, seed: int) -> dict[str, list[str]]:
    """Whole clips go to one split, and each machine gives the same share to validation."""
    test = sorted(name for name in names if name.startswith("test/"))
    training = defaultdict(list)
    for name in names:
        if name.startswith("train/"):
            training[_stratum(name)].append(name)
    fit, validation = [], []
    for machine, clips in training.items():
        order = shuffled(clips, seed, f"toycar {machine}")
        held_out = max(round(len(order) * validation_fraction), 1)
        validation += order[:held_out]
        fit += order[held_out:]
    if not fit:
        raise OpjouleError(
            f"The source of toycar has {len(test)} test clips but {len(validation) or 'no'} "
            "training clips (ToyCar/train/normal_id_*.wav), so nothing can be trained on it. "
            "Set its source to the whole dev_data_ToyCar.zip, to `official` or to `standin`."
        )
    strata = set(map(_stratum, test))
    machines = {stratum.partition("_")[2] for stratum in strata}
    if absent := {f"{state}_{id_}" for id_ in machines for state in ("normal", "anomaly")} - strata:
        raise OpjouleError(
            f"The source of toycar has no test/{min(absent)}_*.wav, and a machine's AUC takes both "
            "normal and anomalous clips. Fetch or unpack dev_data_ToyCar.zip again."
        )
    return {"fit": sorted(fit), "validation": sorted(validation), "test": test}


def spectrogram(name: str, content: bytes) -> Floats:
    samples = read_wav(name, content)
    frames = log_mel(samples, KEPT_FRAMES)
    if len(frames) < WINDOW_FRAMES:
        raise OpjouleError(
            f"{name} lasts {len(samples) / RATE_HZ:.2f} s, and a clip needs 1.73 s to give one "
            "input. Replace it with the release's own."
        )
    return frames


def _stratum(clip: str) -> str:
    """test/anomaly_id_02_00000194.wav is in anomaly_id_02."""
    return clip.partition("/")[2].rpartition("_")[0]


def _standin_files(examples: int, random: np.random.Generator) -> Files:
    """Each machine is loud in half of 24 bands. An anomaly has the same levels in other bands.

    It is no farther from the mean than a normal clip, so only a trained autoencoder finds it.
    """
    frequencies_mel = mel(np.fft.rfftfreq(30_000, 1 / RATE_HZ))
    band = np.minimum(24 * frequencies_mel / frequencies_mel[-1], 23).astype(int)
    machines = np.tile([[1, 1, -1, -1], [-1, -1, 1, 1], [1, -1, -1, 1], [-1, 1, 1, -1]], 6)
    counts = {"train/normal": examples // 4, "test/normal": 15, "test/anomaly": 15}
    for (kind, count), (number, normal) in product(counts.items(), enumerate(machines, start=1)):
        for index in range(count):
            signs = 0.85 * random.permutation(normal) if kind == "test/anomaly" else normal
            samples = shaped_noise(10 * signs[band] + random.uniform(-1, 1), random)
            yield f"ToyCar/{kind}_id_{number:02}_{index:08}.wav", wav_bytes(samples)


FORMAT = Format(
    ToycarSettings,
    Layout(
        TASK.title,
        {"ToyCar/test/*.wav": _NOT_OTHER_MACHINE + r"test/(?:normal|anomaly)_id_\d+_\d+\.wav"},
        "Give dev_data_ToyCar.zip of DCASE 2020 task 2",
        optional=(_NOT_OTHER_MACHINE + r"train/normal_id_\d+_\d+\.wav",),
    ),
    read_splits,
    _standin_files,
)
