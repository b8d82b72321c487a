"""What an inference costs on a simulated rig. None of it is a claim about any real board.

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
from typing import NamedTuple

from opjoule.bench.settings import SimSettings
from opjoule.campaign.conditions import Condition

_LEAST_J = 1e-9  # for a graph with no work of the kinds that are switched on
_SERIAL_SHARE, _THREAD_OVERHEAD, _VOLTAGE_SLOPE = 0.15, 0.1, 0.3


class Cost(NamedTuple):
    energy_j: float
    net_power_w: float
    latency_s: float


def planted_cost(
    condition: Condition, sim: SimSettings, seed: str, clock_share: float = 1.0, threads: int = 1
) -> Cost:
    def scatter(deviation: float, key: str) -> float:
        return math.exp(random.Random(f"{seed} {key}").gauss(0, deviation))

    profile, counts = condition.profile, condition.profile.totals
    layout = [port.shape for port in profile.inputs], [step.operator for step in profile.steps]
    arithmetic_j = sim.mac_j * 1e6 * (counts["macs"] / 1e6) ** sim.mac_exponent
    if condition.precision == "fp32":
        arithmetic_j *= sim.fp32_factor
    energy_j = sim.inference_j + arithmetic_j + sim.activation_byte_j * counts["activation_bytes"]
    energy_j = max(energy_j, _LEAST_J)
    energy_j *= scatter(sim.family_scatter, f"family {layout}")
    energy_j *= scatter(sim.model_scatter, f"energy {condition.sha256}")
    power_w = sim.active_current_a * sim.supply_v
    power_w *= scatter(sim.current_scatter, f"power {condition.sha256}")
    latency_s = energy_j / power_w * (1 - (1 - _SERIAL_SHARE) * (1 - 1 / threads)) / clock_share
    voltage_share = 1 + _VOLTAGE_SLOPE * (clock_share - 1)
    energy_j *= (1 + _THREAD_OVERHEAD * (threads - 1)) * voltage_share**2
    return Cost(energy_j, energy_j / latency_s, latency_s)
