"""Changes to a model that would save cycles on a microcontroller.

A change rewrites some layers, and its saving is that of pricing the whole model again. Nothing here
knows which kernel is fast: a change that the prices do not reward is dropped.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from opjoule.graph.model import Shape
from opjoule.runtimes.channels import MIXING, ChannelGroup, channel_groups, with_channels
from opjoule.runtimes.cycles import (
    ModelCycles,
    Processor,
    count_cycles,
    interpreter_cycles,
    price_layer,
    total_weight_bytes,
    uncached_share,
)
from opjoule.runtimes.esp_nn.faults import vector_faults
from opjoule.runtimes.layers import OUTSIDE, Layer, Operand
from opjoule.runtimes.work import dense_sizes, round_up

MAX_HINTS = 5
_WORTH_SAYING = 0.02  # of the model's cycles
_MULTIPLES = (4, 8, 16)  # of channels, which kernels take at once
_NEARBY = 4 / 3  # the largest ratio of two widths
_NOTABLE_WASTE = 0.02  # of the cycles of the layers that a width touches
_POOL_FOR = {"MEAN": ("AVERAGE_POOL_2D", "Average"), "REDUCE_MAX": ("MAX_POOL_2D", "Max")}

Rewrites = Mapping[int, Sequence[Layer]]  # step -> the layers that take its place


class Hint(NamedTuple):
    code: str  # channels, ports, quantize, or one of those in `_swaps`
    steps: tuple[int, ...]  # the layers to change
    change: str  # what to do, without the saving
    saved_cycles: float  # in the whole model
    saved_share: float  # of the whole model's cycles

    def __str__(self) -> str:
        return f"{self.change} That saves {self.saved_share:.0%} of the model's cycles."


class Change(NamedTuple):
    code: str
    steps: tuple[int, ...]
    advice: str  # with {layers} where the steps are named
    rewrites: Rewrites


def cycle_hints(layers: Sequence[Layer], processor: Processor) -> list[Hint]:
    """The changes worth making, the largest saving first. Each is priced as if made alone."""
    if any(layer.custom for layer in layers):
        return []
    model = PricedModel(layers, processor, count_cycles(layers, processor))
    runs = Counter(layer.step for layer in layers)
    plain = [x for x in layers if runs[x.step] == 1 and model.steps[x.step].priced]
    changes = [*_of_operators(plain, model), *_of_types(layers, plain), *_of_widths(plain, model)]
    changes.sort(key=lambda change: -model.local_saving(change.rewrites))
    hints = [model.hint(change) for change in changes[:MAX_HINTS]]
    worth_it = [hint for hint in hints if hint.saved_share >= _WORTH_SAYING]
    return sorted(worth_it, key=lambda hint: -hint.saved_cycles)


class PricedModel:
    """Prices a change by the layers that it touches, so that trying many stays linear."""

    def __init__(self, layers: Sequence[Layer], processor: Processor, counted: ModelCycles) -> None:
        self.layers, self.processor, self.cycles = layers, processor, counted.cycles
        self.steps = {step.step: step for step in counted.layers}
        # Cheaper layers are not tried, though in a deep model many small savings can add up.
        self.notable_cycles = self.cycles * min(_WORTH_SAYING, 1 / max(len(layers), 1))
        self._weight_bytes = total_weight_bytes(layers)
        self._overhead = interpreter_cycles(1, processor) - interpreter_cycles(0, processor)
        self._repeats = {layer.step: layer.repeats for layer in layers}
        self._tried: dict[Layer, float | None] = {}

    def cycles_of(self, steps: Iterable[int]) -> float:
        return sum(
            (self.steps[step].cycles or 0) + self._overhead * self._repeats[step] for step in steps
        )

    def local_saving(self, rewrites: Rewrites) -> float:
        """As if the model's weights kept their size. It is 0 if a layer would not run right."""
        saving = self.cycles_of(rewrites)
        for layer in (layer for layers in rewrites.values() for layer in layers):
            if layer not in self._tried:
                self._tried[layer] = self._cycles_if_sound(layer)
            if (cycles := self._tried[layer]) is None:
                return 0
            saving -= cycles + self._overhead * layer.repeats
        return saving

    def _cycles_if_sound(self, layer: Layer) -> float | None:
        cycles = price_layer(layer, self.processor, self._weight_bytes).cycles
        faulty = cycles and self.processor.kernels == "esp-nn" and any(vector_faults(layer))
        return None if faulty else cycles

    def saving(self, rewrites: Rewrites) -> float:
        """With the effect on other layers, whose weights may now fit the cache or no longer."""
        saving, processor = self.local_saving(rewrites), self.processor
        if not saving or not processor.cache:
            return saving
        changed = [new for layer in self.layers for new in rewrites.get(layer.step, [layer])]
        weight_bytes = total_weight_bytes(changed)
        if uncached_share(weight_bytes, processor) == uncached_share(self._weight_bytes, processor):
            return saving
        return self.cycles - count_cycles(changed, processor).cycles

    def hint(self, change: Change) -> Hint:
        saving, advice = self.saving(change.rewrites), change.advice
        sentence = advice.format(layers=_named(change.steps))
        return Hint(change.code, change.steps, sentence, saving, saving / self.cycles)


def _named(steps: Sequence[int]) -> str:
    *others, last = map(str, steps)
    if len(others) > 11:
        return f"layers {', '.join(others[:10])} and {len(steps) - 10} more"
    return f"layers {', '.join(others)} and {last}" if others else f"layer {last}"


def _of_widths(plain: Sequence[Layer], model: PricedModel) -> Iterator[Change]:
    """Groups that go from the same width to the same width share a hint."""
    alike: dict[tuple[int, int], list[ChannelGroup]] = defaultdict(list)
    for group in channel_groups(model.layers, plain):
        if new := _best_width(group, model):
            alike[group.channels, new].append(group)
    for (old, new), groups in alike.items():
        steps = sorted(x.step for group in groups for x in group.members if x.operator in MIXING)
        check = ", and check the accuracy" * (new < old)
        advice = f"Use {new} output channels in place of {old} in {{layers}}{check}."
        yield Change("channels", tuple(steps), advice, with_channels([(x, new) for x in groups]))


def _best_width(group: ChannelGroup, model: PricedModel) -> int | None:
    """More channels for fewer cycles if there is such a width, or else the multiple below.

    Fewer channels are always faster. So they get a hint only where the present width costs more
    than the straight line between the multiples on either side of it.
    """
    old = group.channels
    cycles = model.cycles_of({layer.step for layer in (*group.members, *group.readers)})
    if cycles < model.notable_cycles:
        return None

    @cache
    def saving(new: int) -> float:
        return model.local_saving(with_channels([(group, new)]))

    bounds = [(old - old % step, round_up(old, step)) for step in _MULTIPLES if old % step]
    if wider := [new for _, new in bounds if new <= old * _NEARBY and saving(new) > 0]:
        return max(wider, key=saving)
    for below, above in bounds:
        if below * _NEARBY >= old:
            waste = saving(below) * (above - old) + saving(above) * (old - below)
            if waste / (above - below) >= _NOTABLE_WASTE * cycles:
                return below
    return None


def _of_operators(plain: Sequence[Layer], model: PricedModel) -> Iterator[Change]:
    """Layers that draw the same advice share a hint."""
    alike: dict[tuple[str, str], dict[int, list[Layer]]] = defaultdict(dict)
    for layer in plain:
        if model.cycles_of([layer.step]) >= model.notable_cycles:
            for code, advice, new in _swaps(layer):
                if model.local_saving({layer.step: new}) > 0:
                    alike[code, advice][layer.step] = new
    for (code, advice), rewrites in alike.items():
        yield Change(code, tuple(rewrites), advice, rewrites)


def _swaps(layer: Layer) -> Iterator[tuple[str, str, list[Layer]]]:
    """Other layers that could take its place, each with a code and the advice."""

    def with_weights(operator: str, shape: Shape) -> Layer:
        inputs = (layer.data, layer.operand(1).shaped(shape), *layer.inputs[2:])
        return layer._replace(operator=operator, inputs=inputs)

    shape, same = layer.data.shape, "which gives the same outputs."
    if layer.dilation != (1, 1):
        advice = "Drop the dilation of {layers}, which narrows what each output sees."
        yield "dilation", advice, [layer._replace(dilation=(1, 1))]
    match layer.operator:
        case "FULLY_CONNECTED":
            rows, units, depth = dense_sizes(layer)
            conv = with_weights("CONV_2D", (units, 1, 1, depth))
            new = _between_reshapes(conv, (1, 1, rows, depth), (1, 1, rows, units))
            yield "pointwise", f"Write the dense {{layers}} as a 1×1 Conv2D, {same}", new
        case "DEPTHWISE_CONV_2D" if shape[3] == 1:
            conv = with_weights("CONV_2D", (layer.output.shape[3], *layer.window, 1))
            yield "standard_conv", f"Write the depthwise {{layers}} as a Conv2D, {same}", [conv]
        case "CONV_2D" if shape[3:] == (1,):
            filters = layer.output.shape[-1]
            conv = with_weights("DEPTHWISE_CONV_2D", (1, *layer.window, filters))
            advice = (
                f"Write {{layers}} as a DepthwiseConv2D with depth_multiplier={filters}, {same}"
            )
            yield "depthwise", advice, [conv]
        case "MEAN" | "REDUCE_MAX" if _reduces_space(layer):
            name, kind = _POOL_FOR[layer.operator]
            keras, window = f"{kind}Pooling{len(shape) - 2}D", (1, *shape[1:-1])[-2:]
            pool = layer._replace(operator=name, inputs=layer.inputs[:1], window=window)
            image, pooled = (shape[0], *window, shape[-1]), (shape[0], 1, 1, shape[-1])
            advice = (
                f"Replace the {layer.operator} of {{layers}} by a pool of its input's whole size "
                f"(in Keras, Global{keras} by {keras} and Flatten), and check the accuracy."
            )
            yield "pool", advice, _between_reshapes(pool, image, pooled)


def _reduces_space(layer: Layer) -> bool:
    """Whether it reduces the time of a sequence, or the height and width of an image."""
    rank = len(layer.data.shape)
    axes = sorted(axis % rank for axis in layer.operand(1).values)
    return (rank, axes) in ((3, [1]), (4, [1, 2]))


def _between_reshapes(layer: Layer, source: Shape, result: Shape) -> list[Layer]:
    """The layer on other shapes, and the copies that lead to them and back."""
    data, output = layer.data.shaped(source), layer.output.shaped(result)
    before, after = (
        [Layer("RESHAPE", (old,), (new,), layer.step, layer.repeats)] * (old != new)
        for old, new in ((layer.data, data), (output, layer.output))
    )
    return [*before, layer._replace(inputs=(data, *layer.inputs[1:]), outputs=(output,)), *after]


def _of_types(layers: Sequence[Layer], plain: Sequence[Layer]) -> Iterator[Change]:
    read = {source for layer in layers for source in layer.sources}
    ports = [
        layer.step
        for layer in plain
        if layer.operator in ("QUANTIZE", "DEQUANTIZE") and layer.sources
        if (layer.sources == (OUTSIDE,) and layer.data.dtype != "int8")
        or (layer.step not in read and layer.data.dtype == "int8")
    ]
    weighted = [layer for layer in plain if layer.operator in MIXING]
    if wide := [layer.step for layer in weighted if layer.data.dtype in ("float32", "int16")]:
        advice = "Quantise the model to INT8, with INT8 inputs and outputs, and check its accuracy."
        yield Change("quantize", tuple(wide), advice, {x.step: _in_int8(x) for x in plain})
    elif ports:
        advice = (
            "Give the model INT8 inputs and outputs (inference_input_type and "
            "inference_output_type), so that {layers} can go."
        )
        yield Change("ports", tuple(ports), advice, dict.fromkeys(ports, ()))


def _in_int8(layer: Layer) -> list[Layer]:
    """As the converter would write it, with 32-bit biases and a scale for each output."""

    def narrowed(operand: Operand, is_bias: bool = False) -> Operand:
        if operand.values or operand.dtype not in ("float32", "int16", "int64"):
            return operand
        return Operand("int32" if is_bias else "int8", operand.shape, operand.constant)

    if layer.operator in ("QUANTIZE", "DEQUANTIZE"):
        return []
    inputs = [x and narrowed(x, at > 1 and len(x.shape) == 1) for at, x in enumerate(layer.inputs)]
    outputs = tuple(map(narrowed, layer.outputs))
    return [layer._replace(inputs=tuple(inputs), outputs=outputs, per_channel=True)]
