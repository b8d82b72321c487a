"""What the parts of a simulated rig share: the time, the power drawn, and the planted costs."""

import math
import random
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from opjoule.bench.rigs import PRESETS
from opjoule.bench.settings import RigSettings, SimFault
from opjoule.bench.sim.circuit import Circuit
from opjoule.bench.sim.planted import Cost, planted_cost
from opjoule.campaign.conditions import Condition
from opjoule.common.tables import write_table


class VirtualClock:
    """Sleeping takes no time."""

    def __init__(self) -> None:
        self.now_s = 0.0

    def monotonic(self) -> float:
        return self.now_s

    def sleep(self, seconds: float, /) -> None:
        self.now_s += seconds


class World:
    def __init__(self, rig: RigSettings, seed: int) -> None:
        assert rig.sim
        self.rig, self.settings, self.seed = rig, rig.sim, seed
        self.clock = VirtualClock()
        self.random = random.Random(seed)
        self.circuit = Circuit(rig.sim, self.random)
        self.trial = -1  # the meter counts its recordings; the check before a campaign is 0
        self.recording = False  # whether a Nano is streaming
        self.marker_edges_s: tuple[float, ...] = ()  # of the last pulse
        self._costs: dict[Path, tuple[Condition, Cost]] = {}
        self._loaded: Cost | None = None

    def failing(self, fault: SimFault, trials_ahead: int = 0) -> bool:
        chosen = self.settings.fault_trials
        return self.settings.fault == fault and (not chosen or self.trial + trials_ahead in chosen)

    def plant(self, conditions: Sequence[Condition], truth: Path) -> None:
        rig, rows = self.rig, []
        usual_hz = PRESETS[rig.base]["frequency_hz"]
        pace = (rig.frequency_hz or usual_hz) / usual_hz, rig.threads
        for each in conditions:
            cost = planted_cost(each, self.settings, f"{self.seed} {rig.base}", *pace)
            self._costs[each.path] = each, cost
            rows.append({"model": each.model, "precision": each.precision} | cost._asdict())
        write_table(pd.DataFrame(rows), truth)

    def load(self, path: Path) -> None:
        self.condition, self._loaded = self._costs[path]
        # With the name in it, a resumed campaign does not replay the noise of its first trials.
        self.random.seed(f"{self.seed} {self.trial} {self.condition.name}")

    def infer(self, inferences: int) -> tuple[float, float]:
        """Draw the loaded model's power for that many inferences, and return when that was."""
        assert self._loaded
        jitter = math.exp(self.random.gauss(0, self.settings.latency_jitter))
        start_s = self.clock.now_s
        self.clock.sleep(inferences * self._loaded.latency_s * jitter)
        self.circuit.draw(start_s, self.clock.now_s, self._loaded.net_power_w)
        if self.failing("idle_step"):
            self.circuit.draw(self.clock.now_s, math.inf, self._loaded.net_power_w / 2)
        return start_s, self.clock.now_s
