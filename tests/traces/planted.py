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
