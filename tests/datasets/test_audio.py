import io

import librosa
import numpy as np
import pytest
import soundfile
from scipy import fft, signal

from opjoule.common.errors import OpjouleError
from opjoule.datasets import audio, toycar
from opjoule.datasets.archives import Release

pytestmark = pytest.mark.slow


def mel_power(samples, length, hop, **bands):
    """librosa's filters on SciPy's STFT: `librosa.feature` compiles for long in a new install."""
    window = signal.get_window("hann", length)
    *_, spectra = signal.stft(
        samples, window=window, nperseg=length, noverlap=length - hop, boundary=None, padded=False
    )
    power = np.abs(spectra * window.sum()) ** 2
    return (librosa.filters.mel(sr=16_000, n_fft=length, **bands) @ power).T


def reference_mfcc(samples):
    second = np.append(samples, np.zeros(16_000))[:16_000]
    level_db = 10 * np.log10(mel_power(second, 480, 320, n_mels=40, fmin=20, fmax=4000) + 1e-30)
    return fft.dct(level_db.clip(level_db.max() - 80), norm="ortho")[:, :10]


def reference_log_mel(samples):
    return 10 * np.log10(mel_power(np.pad(samples, 512), 1024, 512, n_mels=128) + 2.22e-16)


def chirps(length):
    return 0.3 * np.sin(np.arange(length) ** 2 * 5e-5) + 0.01 * np.sin(np.arange(length) ** 2)


@pytest.mark.parametrize("length", [7339, 16_000, 20_000])
def test_features_equal_the_reference(length):
    samples = chirps(length)
    assert audio.mfcc(samples).shape == (49, 10)
    np.testing.assert_allclose(audio.mfcc(samples), reference_mfcc(samples), atol=1e-3)
    np.testing.assert_allclose(audio.log_mel(samples), reference_log_mel(samples), atol=1e-3)


def test_features_equal_values_recorded_from_librosa():
    """From librosa 0.11's feature.mfcc (center=False) and feature.melspectrogram."""
    mfcc = [[-210.682, 27.909, 15.51], [-126.898, -9.846, 10.48], [-419.073, 0.0, 0.0]]
    log_mel = [[15.467, -37.773, -31.596], [-26.608, -28.219, -28.723], [-20.129, 2.313, -29.338]]
    samples = chirps(7339)
    np.testing.assert_allclose(audio.mfcc(samples)[[0, 22, 48]][:, [0, 1, 9]], mfcc, atol=2e-3)
    np.testing.assert_allclose(audio.log_mel(samples)[::7, [0, 64, 127]], log_mel, atol=2e-3)


def test_real_toycar_clips_give_mlperf_tinys_features(reference_data):
    release = Release(
        "toycar", [reference_data / "samples/toycar_sample.tar.gz"], toycar.FORMAT.layout
    )
    _, clips = release.scan(keep=lambda name: True)
    assert len(clips) == 10
    for name, content in clips.items():
        expected = reference_log_mel(soundfile.read(io.BytesIO(content))[0])[50:250]
        assert expected.shape == (200, 128)
        np.testing.assert_allclose(toycar.spectrogram(name, content), expected, atol=1e-3)


def wav(samples, rate_hz=16_000, subtype="PCM_16"):
    file = io.BytesIO()
    soundfile.write(file, samples, rate_hz, subtype, format="WAV")
    return file.getvalue()


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT"])
def test_any_sample_format_gives_the_same_values(subtype):
    assert audio.read_wav("a.wav", wav([0.5, -0.25], subtype=subtype)).tolist() == [0.5, -0.25]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a readable sound"),
        (wav(np.zeros(9), 48_000), "at 48000 Hz"),
        (wav(np.zeros((9, 2))), "2 channel"),
        (wav(np.zeros(0)), "no valid samples"),
        (wav([np.nan], subtype="FLOAT"), "no valid samples"),
        (wav(np.zeros(100))[:-50], "cut off"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_clip_is_named(content, message):
    with pytest.raises(OpjouleError, match=f"yes/a.wav .*{message}"):
        audio.read_wav("yes/a.wav", content)
