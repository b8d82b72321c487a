"""Choosing among candidates whose costs are uncertain, for a product that runs on a battery."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from math import inf

from opjoule.common.errors import OpjouleError
from opjoule.costs.costs import Estimate


@dataclass(frozen=True)
class Duty:
    rate_hz: float
    sleep_w: float
    battery_wh: float

    def __post_init__(self) -> None:
        if not (0 < self.rate_hz < inf and 0 <= self.sleep_w < inf and 0 < self.battery_wh < inf):
            raise OpjouleError(
                "The rate and the battery's capacity must be above zero, and the sleep power zero "
                "or more."
            )

    def keeps_up(self, latency_s: float) -> bool:
        return latency_s * self.rate_hz <= 1

    def mean_power_w(self, gross_energy_j: float, latency_s: float) -> float:
        return gross_energy_j * self.rate_hz + self.sleep_w * (1 - latency_s * self.rate_hz)

    def days(self, gross_energy_j: float, latency_s: float) -> float:
        return self.battery_wh / self.mean_power_w(gross_energy_j, latency_s) / 24


@dataclass(frozen=True)
class Candidate:
    name: str
    macs: int
    cost: Estimate
    accuracy: float | None = None


def too_close(one: Candidate, other: Candidate) -> bool:
    """Their intervals overlap. With no interval, nothing shows that they differ."""
    low, high = one.cost.interval or (0, inf)
    other_low, other_high = other.cost.interval or (0, inf)
    return low <= other_high and other_low <= high


def unbeaten(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Those with an accuracy that no other matches on both counts and beats on one."""
    scored = [(c, (c.accuracy, -c.cost.value)) for c in candidates if c.accuracy is not None]
    return [
        candidate
        for candidate, own in scored
        if not any(
            rival != own and rival[0] >= own[0] and rival[1] >= own[1] for _, rival in scored
        )
    ]


def reversals(candidates: Sequence[Candidate]) -> list[tuple[Candidate, Candidate]]:
    """Pairs whose first has fewer MACs and yet costs more, the largest loss first."""
    pairs = [
        (lean, other)
        for lean, other in permutations(candidates, 2)
        if lean.macs < other.macs and lean.cost.value > other.cost.value
    ]
    return sorted(pairs, key=lambda pair: pair[1].cost.value / pair[0].cost.value)
