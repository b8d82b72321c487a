"""Seeded traces with bursts of a known net energy, on an idle level that drifts."""

from typing import NamedTuple

import numpy as np

from opjoule.traces.trace import Trace

RATE_HZ = 1000


class Planted(NamedTuple):
    trace: Trace
    bursts: np.ndarray  # start and end, in seconds
    net_j: np.ndarray


def planted(seed, duty, noise=0.05, drift=0.3, count=10, burst_samples=200):
    """`noise` and `drift` are shares of a burst's height. Edges fall inside samples."""
    rng = np.random.default_rng(seed)
    period = burst_samples / duty
    rest = period - burst_samples
    starts = rest * (1 + rng.uniform(-0.2, 0.2, count)) + period * np.arange(count)
    ends = starts + burst_samples + rng.uniform(-1, 1, count) * min(0.05 * burst_samples, rest / 9)
    at = np.arange(round(period * count + rest))
    idle_w, height_w = 0.1, 0.1 * 10 ** rng.uniform(-0.7, 1)
    along = at / len(at)
    shape = [along, 1 - np.exp(-3 * along), np.sin(rng.uniform(2, 7) * along)][seed % 3]
    power_w = idle_w + height_w * rng.normal(0, noise, len(at))
    power_w += min(drift * height_w, idle_w / 2) * shape * rng.choice([-1, 1])
    net_j = []
    for start, end in zip(starts, ends, strict=True):
        near = slice(int(start), int(end) + 1)
        share = np.clip(np.minimum(at[near] + 1, end) - np.maximum(at[near], start), 0, 1)
        layers = 1 + 0.15 * np.sign(np.sin((at[near] - start) / 7))
        power_w[near] += height_w * share * layers
        net_j.append((height_w * share * layers).sum() / RATE_HZ)
    trace = Trace(0.0, (at + 1) / RATE_HZ, power_w)
    return Planted(trace, np.column_stack([starts, ends]) / RATE_HZ, np.array(net_j))


def flat_traces(seed, samples=20_000):
    """Powers with no burst in them, by kind."""
    rng = np.random.default_rng(seed)
    noise, along = rng.normal(0, 1, samples), np.linspace(0, 1, samples)
    return {
        "constant": np.full(samples, 0.1),
        "noise": 0.1 + 0.01 * noise,
        "drift": 0.1 + 0.05 * along + 0.001 * noise,
        "wander": 0.1 + 1e-4 * noise.cumsum(),
        "mains hum": 0.1 + 0.02 * np.sin(np.arange(samples) * np.pi / 10) + 0.001 * noise,
        "slow wave": 0.1 + 0.02 * np.sin(30 * along) + 1e-4 * noise,
        "heavy tails": 0.1 + 0.002 * rng.standard_t(2, samples),
        "skewed": 0.1 * rng.lognormal(0, 0.5, samples),
        "coarse meter": np.round(10.3 + 0.15 * noise) / 100,
    }


def write_trace(path, power_w, rate_hz=RATE_HZ):
    """As EnergyRunner's binary file, which is quick to write and marks no windows by itself."""
    with path.open("wb") as file:
        file.write(b"\xf1" + np.float32(rate_hz).tobytes())
        for part_w in np.array_split(power_w, len(power_w) // 1_000_000 + 1):
            (part_w * (1e6 / rate_hz)).astype("<f4").tofile(file)
    return path


SCENES = ("two levels", "wake cycles", "start-up", "off at first", "second kind", "layers")


def scene(kind, seed):
    """A board's power, and the gross energy of each inference, which is a whole wake cycle."""
    rng = np.random.default_rng([seed, SCENES.index(kind)])

    def between(low, high):
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    length, count = round(between(30, 600)), rng.integers(3, 15)
    height_w = between(0.01, 1)
    idle_w, rest = height_w * between(0.002, 3), length * between(0.5, 20)
    work, lead, extra, least_w = [(length, height_w)], [], [], height_w
    if kind == "wake cycles":
        least_w, awake = height_w * between(0.03, 0.8), length * between(0.3, 15)
        before = rng.choice([0, rng.uniform(0.1, 0.9), rng.uniform(0.1, 0.9)])
        work = [(awake * before, least_w), *work, (awake * (1 - before), least_w)]
        rest = (awake + length) * between(0.2, 5)
    elif kind == "start-up":
        stages = rng.integers(1, 3)
        boot = [(length * between(0.3, 100), height_w * between(0.3, 10)) for _ in range(stages)]
        lead = [(rest * rng.integers(2), 0), boot[0], (rest * rng.integers(2), 0), *boot[1:]]
    elif kind == "off at first":
        lead = [(rest * between(0.5, 5), -0.95 * idle_w), (length * between(0.1, 9), height_w / 2)]
    elif kind == "second kind":  # a tick of housekeeping in each rest
        extra = [(max(length * between(0.01, 0.15), 3), height_w * between(0.1, 1)), (rest / 2, 0)]
    elif kind == "layers":
        work = [(length / 6, height_w * rng.uniform(0.5, 1)) for _ in range(6)]
        least_w = height_w / 2
    parts, bursts = [*lead, (rest, 0)], []
    for _ in range(count):
        bursts.append(slice(len(parts), len(parts) + len(work)))
        parts += [*work, (rest * rng.uniform(0.8, 1.2), 0), *extra]
    samples = np.round([length for length, _ in parts]).astype(int)
    power_w = idle_w + np.repeat([level_w for _, level_w in parts], samples)
    power_w += rng.choice([0, 0.2]) * min(least_w, idle_w) * np.linspace(0, 1, len(power_w))
    edges = np.append(0, samples.cumsum())
    gross_j = (
        np.median([power_w[edges[at.start] : edges[at.stop]].sum() for at in bursts]) / RATE_HZ
    )
    # Some meters' noise is the same at every level, and some grows with the reading.
    noise_w = least_w if rng.integers(2) else power_w * least_w / (idle_w + least_w)
    return power_w + noise_w * rng.normal(0, between(0.002, 0.06), len(power_w)), gross_j
