"""Which layers must change together when one gets more or fewer output channels."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from opjoule.runtimes.layers import OUTSIDE, REDUCTIONS, Layer, Operand

MIXING = ("CONV_2D", "FULLY_CONNECTED")  # their output's channels are free of their input's
_CHANNELWISE = frozenset(
    (
        *("ADD", "SUB", "MUL", "PRELU", "DEPTHWISE_CONV_2D", "AVERAGE_POOL_2D", "MAX_POOL_2D"),
        *("ELU", "HARD_SWISH", "LEAKY_RELU", "LOGISTIC", "RELU", "RELU6", "TANH"),
        *("QUANTIZE", "DEQUANTIZE", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"),
        *("EXPAND_DIMS", "RESHAPE", "SQUEEZE", "PAD", *REDUCTIONS),
    )
)


class ChannelGroup(NamedTuple):
    """Layers whose outputs must keep the same channels, and the mixing layers that read them."""

    channels: int
    members: list[Layer]
    readers: list[Layer]


def channel_groups(layers: Sequence[Layer], changeable: Sequence[Layer]) -> list[ChannelGroup]:
    """The groups whose channels can change without a change to the model's inputs or outputs."""
    mixing = {layer.step: layer for layer in changeable if _mixes(layer)}
    keeping = {layer.step: layer for layer in changeable if _keeps_channels(layer)}
    readers = defaultdict(list)
    for layer in layers:
        for source in set(layer.sources):
            readers[source].append(layer.step)
    groups, seen = [], set()
    for start, first in mixing.items():
        if start in seen:
            continue
        seen.add(start)
        steps, ends, free = [start], set[int](), True
        for step in steps:  # it grows on the way
            tied = {at for at in readers[step] if at not in mixing}
            if step in keeping:
                tied.update(_data_sources(keeping[step]))
            ends.update(at for at in readers[step] if at in mixing)
            changes = {at for at in tied if at in mixing or at in keeping}
            free = free and bool(readers[step]) and tied == changes
            steps += changes - seen
            seen |= changes
        if free:
            members = [mixing.get(step) or keeping[step] for step in sorted(steps)]
            ending = [mixing[step] for step in sorted(ends)]
            groups.append(ChannelGroup(first.output.shape[-1], members, ending))
    return groups


def _mixes(layer: Layer) -> bool:
    """A dense layer may flatten its input, but a grouped convolution ties its two widths."""
    if layer.operator not in MIXING or not layer.operand(1).constant or not layer.data.shape:
        return False
    if layer.output.shape[-1:] != layer.operand(1).shape[:1] or not layer.output.elements:
        return False
    depth, channels = layer.operand(1).shape[-1], layer.data.shape[-1]
    return 0 < channels <= depth and depth % channels == 0


def _keeps_channels(layer: Layer) -> bool:
    """Whether its output has its input's channels last, or is its input flattened."""
    if layer.operator not in _CHANNELWISE or not layer.outputs:
        return False
    source, result = layer.data.shape, layer.output.shape
    flattens = layer.operator == "RESHAPE" and len(result) == 2 and result[0] == 1
    return bool(source and result) and (flattens or source[-1] == result[-1])


def _data_sources(layer: Layer) -> list[int]:
    """The steps whose channels it takes. A side that is broadcast over them has none."""
    if not layer.sources:
        return [OUTSIDE]
    return [
        source
        for source, operand in zip(layer.sources, layer.inputs, strict=True)
        if operand and not operand.constant and operand.dtype != "int32"
        if operand.shape[-1:] == layer.data.shape[-1:]
    ]


def with_channels(widths: Sequence[tuple[ChannelGroup, int]]) -> dict[int, list[Layer]]:
    """Each step's layer, with each group at its new width. A layer may be in two groups."""
    changed: dict[int, Layer] = {}
    for (old, members, readers), new in widths:
        for member in members:
            layer = changed.get(member.step, member)
            if layer.operator in MIXING:
                inputs = [layer.data, *(x and _scaled(x, 0, old, new) for x in layer.inputs[1:])]
            else:
                inputs = [x and _scaled(x, -1, old, new) for x in layer.inputs]
            output = _scaled(layer.output, -1, old, new)
            changed[layer.step] = layer._replace(inputs=tuple(inputs), outputs=(output,))
        for reader in readers:
            layer = changed.get(reader.step, reader)
            data, weights = (_scaled(layer.operand(at), -1, old, new) for at in (0, 1))
            changed[layer.step] = layer._replace(inputs=(data, weights, *layer.inputs[2:]))
    return {step: [layer] for step, layer in changed.items()}


def _scaled(operand: Operand, axis: int, old: int, new: int) -> Operand:
    """An axis that holds the channels, alone or flattened with others, grows with them."""
    shape = list(operand.shape)
    if operand.values or not shape or shape[axis] % old:
        return operand
    shape[axis] = shape[axis] // old * new
    return operand.shaped(tuple(shape))
