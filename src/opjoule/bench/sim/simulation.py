"""What the parts of a simulated rig share: the time, the power drawn, and the planted costs.

The costs are invented, and none of this is a claim about any real board.

    energy  = (inference_j + mac_j × 10⁶ × (MACs / 10⁶)^mac_exponent × f
               + activation_byte_j × activation bytes) × e^(a + b)
    power   = active_current_a × supply_v × e^c
    latency = energy / power

f is fp32_factor for FP32 and 1 otherwise. a, b and c are normal, with standard deviations
family_scatter, model_scatter and current_scatter. They are drawn from the seed and the file, never
its name: b and c from its bytes, and a from its inputs' shapes and its order of operators, which
the widths of a family share. Energy and power are net of idle.

That holds for one thread at the preset's clock. With n threads at a share s of that clock,

    latency is multiplied by (0.15 + 0.85 / n) / s      as 15% of the work is serial
    energy  is multiplied by (0.9 + 0.1 n) × (0.7 + 0.3 s)²   as the voltage follows the clock
"""

import math
import random
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from opjoule.bench.inputs import Array
from opjoule.bench.presets import PRESETS
from opjoule.bench.settings import RigSettings, SimFault, SimSettings
from opjoule.graph.profile import Profile

_LEAST_J = 1e-9  # for a graph with no work of the kinds that are switched on
_SERIAL_SHARE, _THREAD_OVERHEAD, _VOLTAGE_SLOPE = 0.15, 0.1, 0.3


class Cost(NamedTuple):
    energy_j: float
    net_power_w: float
    latency_s: float


class SimulatedModel(NamedTuple):
    name: str
    profile: Profile
    precision: str  # a layer that runs alone has its model's
    tflm_outputs: Array | None  # the freeze's, which stand in where TFLite Micro is not installed


def planted_cost(
    model: SimulatedModel, sim: SimSettings, seed: str, clock_share: float = 1.0, threads: int = 1
) -> Cost:
    def scatter(deviation: float, key: str) -> float:
        return math.exp(random.Random(f"{seed} {key}").gauss(0, deviation))

    profile, counts = model.profile, model.profile.totals
    sha256 = profile.file.sha256()
    layout = [port.shape for port in profile.inputs], [step.operator for step in profile.steps]
    arithmetic_j = sim.mac_j * 1e6 * (counts["macs"] / 1e6) ** sim.mac_exponent
    if model.precision == "fp32":
        arithmetic_j *= sim.fp32_factor
    energy_j = sim.inference_j + arithmetic_j + sim.activation_byte_j * counts["activation_bytes"]
    energy_j = max(energy_j, _LEAST_J)
    energy_j *= scatter(sim.family_scatter, f"family {layout}")
    energy_j *= scatter(sim.model_scatter, f"energy {sha256}")
    power_w = sim.active_current_a * sim.supply_v
    power_w *= scatter(sim.current_scatter, f"power {sha256}")
    latency_s = energy_j / power_w * (1 - (1 - _SERIAL_SHARE) * (1 - 1 / threads)) / clock_share
    voltage_share = 1 + _VOLTAGE_SLOPE * (clock_share - 1)
    energy_j *= (1 + _THREAD_OVERHEAD * (threads - 1)) * voltage_share**2
    return Cost(energy_j, energy_j / latency_s, latency_s)


class VirtualClock:
    """Sleeping takes no time."""

    def __init__(self) -> None:
        self.now_s = 0.0

    def monotonic(self) -> float:
        return self.now_s

    def sleep(self, seconds: float, /) -> None:
        self.now_s += seconds


class Circuit:
    """A supply, its leads and a board: the true current and voltage at the shunt."""

    def __init__(self, sim: SimSettings, random: random.Random) -> None:
        self._sim, self._random = sim, random
        self._draws: list[tuple[float, float, float]] = []
        self._wander_a = random.gauss(0, sim.wander_a)
        self._wandered_s: float | None = None

    def draw(self, start_s: float, end_s: float, power_w: float) -> None:
        """Have the board take that much above idle for that time."""
        self._draws.append((start_s, end_s, power_w))

    def forget_draws(self) -> None:
        self._draws.clear()

    def sense(self, starts_s: Sequence[float], length_s: float) -> tuple[float, float]:
        """Mean amperes and volts over slots of one length. Calls must move forward in time."""
        sim = self._sim
        if sim.test_load_siemens is not None:
            volts = sim.supply_v / (1 + sim.supply_ohm * sim.test_load_siemens)
            return volts * sim.test_load_siemens, volts
        first_s, last_s = starts_s[0], starts_s[-1] + length_s
        idle_a = sim.idle_current_a + sim.drift_a_per_s * first_s + self._wander(first_s)
        power_w = idle_a * (sim.supply_v - sim.supply_ohm * idle_a)
        for start_s, end_s, extra_w in self._draws:
            if start_s <= first_s and last_s <= end_s:
                power_w += extra_w
            elif start_s < last_s and first_s < end_s:
                inside_s = (min(end_s, at_s + length_s) - max(start_s, at_s) for at_s in starts_s)
                power_w += extra_w * sum(max(s, 0) for s in inside_s) / (length_s * len(starts_s))
        # The leads drop the voltage, so solve power = volts × (supply − volts) / resistance.
        root = math.sqrt(max(sim.supply_v**2 - 4 * sim.supply_ohm * power_w, 0))
        volts = (sim.supply_v + root) / 2
        return power_w / volts, volts

    def _wander(self, now_s: float) -> float:
        """An Ornstein-Uhlenbeck process, stepped exactly over any interval."""
        elapsed_s = 0.0 if self._wandered_s is None else max(now_s - self._wandered_s, 0)
        kept = math.exp(-elapsed_s / self._sim.wander_s)
        fresh_a = self._random.gauss(0, self._sim.wander_a * math.sqrt(1 - kept * kept))
        self._wander_a, self._wandered_s = kept * self._wander_a + fresh_a, now_s
        return self._wander_a


class Simulation:
    def __init__(self, rig: RigSettings, seed: int) -> None:
        assert rig.sim
        self.rig, self.settings, self.seed = rig, rig.sim, seed
        self.clock = VirtualClock()
        self.random = random.Random(seed)
        self.circuit = Circuit(rig.sim, self.random)
        self.trial = -1  # the meter counts its recordings; the check before a campaign is 0
        self.recording = False  # whether a Nano is streaming
        self.marker_edges_s: tuple[float, ...] = ()  # of the last pulse
        self._costs: dict[Path, tuple[SimulatedModel, Cost]] = {}
        self._loaded: Cost | None = None

    def failing(self, fault: SimFault, trials_ahead: int = 0) -> bool:
        chosen = self.settings.fault_trials
        return self.settings.fault == fault and (not chosen or self.trial + trials_ahead in chosen)

    def plant(self, model: SimulatedModel) -> Cost:
        """Decide what the model costs here, before any trial loads it."""
        rig = self.rig
        usual_hz = PRESETS[rig.base]["frequency_hz"]
        pace = (rig.frequency_hz or usual_hz) / usual_hz, rig.threads
        cost = planted_cost(model, self.settings, f"{self.seed} {rig.base}", *pace)
        self._costs[model.profile.path] = model, cost
        return cost

    def load(self, path: Path) -> None:
        self.model, self._loaded = self._costs[path]
        # With the name in it, a resumed campaign does not replay the noise of its first trials.
        self.random.seed(f"{self.seed} {self.trial} {self.model.name}")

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
