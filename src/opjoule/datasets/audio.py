"""Sound files and their features.

The features equal librosa's, whose import alone takes longer than the stand-ins do.
"""

import io
import wave
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from opjoule.common.errors import OpjouleError

RATE_HZ = 16_000
MFCC_BANDS, MFCC_LOW_HZ, MFCC_HIGH_HZ = 40, 20.0, 4000.0

Floats = NDArray[np.floating]

# Slaney's mel scale is linear up to 1 kHz, which is 15 mel, and logarithmic above.
_KNEE_HZ, _KNEE_MEL, _LOG_STEP = 1000.0, 15.0, np.log(6.4) / 27


def read_sound(content: bytes) -> tuple[Floats, int]:
    """Samples by channel, and their rate in Hz. A `ValueError` completes "The file …"."""
    import soundfile  # late, since every stage imports the tasks

    try:
        samples, rate_hz = soundfile.read(io.BytesIO(content), always_2d=True)
    except soundfile.LibsndfileError as error:
        raise ValueError(f"is not a readable sound file ({error.error_string[:-1]})") from error
    # libsndfile reads a cut WAV file without complaint. Streamed files declare no length at all.
    declared_bytes = int.from_bytes(content[4:8], "little") if content[:4] == b"RIFF" else 0
    if len(content) < declared_bytes < 2**31 - 2**20:
        raise ValueError("is cut off")
    if not len(samples) or not np.isfinite(samples).all():
        raise ValueError("holds no valid samples")
    return samples, rate_hz


def read_wav(name: str, content: bytes) -> Floats:
    """A clip of a built-in task, which is mono at 16 kHz."""
    try:
        samples, rate_hz = read_sound(content)
    except ValueError as error:
        raise OpjouleError(f"{name} {error}. Replace it with the release's own.") from error
    if rate_hz != RATE_HZ or samples.shape[1] != 1:
        raise OpjouleError(
            f"{name} has {samples.shape[1]} channel(s) at {rate_hz} Hz, and the release has one at "
            f"{RATE_HZ} Hz. Convert it, or use the release's own file."
        )
    return samples[:, 0]


def wav_bytes(samples: np.ndarray) -> bytes:
    file = io.BytesIO()
    with wave.open(file, "wb") as wav:
        wav.setparams((1, 2, RATE_HZ, len(samples), "NONE", ""))
        wav.writeframes(np.round(np.clip(samples, -1, 1) * 32767).astype(np.int16).tobytes())
    return file.getvalue()


def shaped_noise(gain_db: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Noise with that gain in each bin of its spectrum, for the stand-ins."""
    white = random.standard_normal(2 * len(gain_db)).view(np.complex128)
    return np.fft.irfft(white * 10 ** (gain_db / 20), norm="ortho") * 0.01


def mfcc(samples: Floats, length: int = RATE_HZ) -> NDArray[np.float32]:
    """10 coefficients for each 30 ms window, 20 ms apart, of the first `length` samples."""
    clip = np.pad(samples[:length], (0, max(length - len(samples), 0)))
    filters = _mel_filters(480, MFCC_BANDS, MFCC_LOW_HZ, MFCC_HIGH_HZ)
    power = _power(sliding_window_view(clip, 480)[::320]) @ filters
    level_db = 10 * np.log10(np.maximum(power, 1e-10))
    # The floor keeps the zeros that pad a short clip from dwarfing its speech.
    coefficients = np.maximum(level_db, level_db.max() - 80) @ _cosine_basis(MFCC_BANDS, 10)
    return np.asarray(coefficients, np.float32)


def log_mel(samples: Floats, kept: slice = slice(None)) -> NDArray[np.float32]:
    """128 bands in dB for each centred frame of 1,024 samples, 512 apart."""
    frames = sliding_window_view(np.pad(samples, 512), 1024)[::512][kept]
    filters = _mel_filters(1024, 128, 0.0, RATE_HZ / 2)
    # A whole clip at once spends half its time on page faults for the temporary arrays.
    blocks = np.array_split(frames, len(frames) // 32 + 1)
    power = np.concatenate([_power(block) @ filters for block in blocks])
    return np.asarray(10 * np.log10(power + np.finfo(np.float64).eps), np.float32)


def mel(frequency_hz: Floats) -> Floats:
    above_knee = np.log(np.maximum(frequency_hz, _KNEE_HZ) / _KNEE_HZ) / _LOG_STEP
    return np.asarray(np.minimum(frequency_hz, _KNEE_HZ) * _KNEE_MEL / _KNEE_HZ + above_knee)


def _power(frames: Floats) -> Floats:
    periodic_hann = np.hanning(frames.shape[1] + 1)[:-1]
    spectra = np.fft.rfft(frames * periodic_hann)
    return np.asarray(spectra.real**2 + spectra.imag**2)


@cache
def _mel_filters(length: int, bands: int, low_hz: float, high_hz: float) -> Floats:
    """Triangles of unit area, as a matrix of FFT bins by bands."""
    low_mel, high_mel = mel(np.array([low_hz, high_hz]))
    edges = np.linspace(low_mel, high_mel, bands + 2)
    above_knee = np.exp(np.maximum(edges - _KNEE_MEL, 0) * _LOG_STEP)
    edges_hz = np.minimum(edges, _KNEE_MEL) * _KNEE_HZ / _KNEE_MEL * above_knee
    bins_hz = np.fft.rfftfreq(length, 1 / RATE_HZ)
    triangles = [
        np.interp(bins_hz, corners, [0, 2 / (corners[2] - corners[0]), 0])
        for corners in sliding_window_view(edges_hz, 3)
    ]
    return np.stack(triangles, axis=1)


@cache
def _cosine_basis(bands: int, coefficients: int) -> Floats:
    """The first columns of the orthonormal DCT-II."""
    basis = np.cos(np.pi / bands * np.outer(np.arange(bands) + 0.5, np.arange(coefficients)))
    return np.asarray(basis / np.linalg.norm(basis, axis=0))
