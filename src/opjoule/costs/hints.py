"""Changes to a layer that the cost model, or a known kernel rule, says would pay."""

from pathlib import Path

from opjoule.costs.costs import Costs
from opjoule.costs.model import Memory
from opjoule.graph.profile import Profile
from opjoule.graph.steps import Step
from opjoule.runtimes.litert import TILES, Work

_SURE_OF_TILE = 0.8  # of the fit's weight
_WORTH_SAYING = 0.02  # of the whole model's cost


def tile_hints(costs: Costs, profile: Profile, quantity: str) -> list[str]:
    """Layers that pay for a whole tile of channels and use only a few of them."""
    sure = [tile for at, tile in enumerate(TILES) if sum(costs.tile_weights[at:]) >= _SURE_OF_TILE]
    tile, total = max(sure, default=1), _cost(costs, profile.steps)
    hints = []
    for step in profile.steps:
        spare = step.channels % tile
        plain = step.groups in (1, step.channels) and step.positions > 1
        if step.macs and plain and step.channels > tile and 0 < spare <= tile / 2:
            narrower = _with_channels(step, step.channels - spare)
            saving = (_cost(costs, [step]) - _cost(costs, [narrower])) / total
            if saving >= _WORTH_SAYING:
                fewer = (step.macs - narrower.macs) / profile.totals["macs"]
                hints.append(
                    f"Layer {step.step} ({step.operator}): this rig works on {tile} channels at a "
                    f"time, and the layer has {step.channels}. With {narrower.channels} it is "
                    f"predicted to save {saving:.0%} of the model's {quantity}, for {fewer:.0%} "
                    "of its MACs."
                )
    return hints


def kernel_hints(memory: Memory, source: Path | bytes) -> list[str]:
    """ESP-NN's rules. Layers that draw the same advice share a line."""
    if memory.planner != "esp-nn":
        return []
    from opjoule.runtimes.assess import Hint, assess  # only this board needs it

    alike: dict[tuple[str, str], list[Hint]] = {}
    for hint in assess(source, "esp-nn").hints:
        alike.setdefault((hint.cause, hint.change), []).append(hint)
    return [
        str(first) + (f" So too {_layers([each.step for each in rest])}." if rest else "")
        for first, *rest in alike.values()
    ]


def _layers(steps: list[int]) -> str:
    return f"layer{'s' * (len(steps) > 1)} {', '.join(map(str, steps))}"


def _cost(costs: Costs, steps: list[Step]) -> float:
    return costs.estimate(Work.of_steps(steps), [step.operator for step in steps]).value


def _with_channels(step: Step, channels: int) -> Step:
    return step._replace(
        channels=channels,
        groups=min(step.groups, channels),
        macs=step.macs * channels // step.channels,
        output_elements=step.positions * channels,
        parameter_bytes=step.parameter_bytes * channels // step.channels,
    )
