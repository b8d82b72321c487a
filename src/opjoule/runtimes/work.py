"""The work of a kernel, as the trips of its loops, and the counting that kernels share."""

from dataclasses import dataclass
from math import prod
from typing import NamedTuple, Self

from opjoule.graph.model import Shape
from opjoule.runtimes.layers import Layer

Amounts = dict[str, float]


class Work(NamedTuple):
    """What one run of a layer does, beside the call itself."""

    kernel: str
    amounts: Amounts  # a loop's name -> its trips
    passes: float = 1  # how often it reads its weights through
    caveat: str = ""  # what the amounts leave out for this layer, if anything


class Axis(NamedTuple):
    """A window's way along the height or the width of its input."""

    size: int
    kernel: int
    stride: int
    outputs: int
    lead: int  # the padding before the input, which is all that kernels are told
    dilation: int = 1

    @classmethod
    def of(cls, size: int, kernel: int, stride: int, outputs: int, dilation: int) -> "Axis":
        padding = max((outputs - 1) * stride + (kernel - 1) * dilation + 1 - size, 0)
        return cls(size, kernel, stride, outputs, padding // 2, dilation)

    @property
    def trail(self) -> int:
        """The padding that the last window needs after the input."""
        span = (self.outputs - 1) * self.stride + (self.kernel - 1) * self.dilation + 1
        return max(span - self.size - self.lead, 0)

    @property
    def padded(self) -> int:
        return self.size + 2 * self.lead

    @property
    def reach(self) -> int:
        """The length to which ESP-NN extends an input that has no leading padding."""
        return max(self.outputs * self.stride + self.kernel - 1, self.size)

    @property
    def inner(self) -> int:
        """The windows that touch no padding."""
        return max(self.outputs - self._overhanging(self.lead) - self._overhanging(self.trail), 0)

    @property
    def inside(self) -> float:
        """The taps of all windows that fall inside the input."""
        outside = self._taps_over(self.lead) + self._taps_over(self.trail)
        return max(self.outputs * self.kernel - outside, 0)

    def _overhanging(self, padding: int) -> int:
        return min(-(-padding // self.stride), self.outputs)

    def _taps_over(self, padding: int) -> float:
        """An arithmetic series, as each window overhangs by a stride less than the one before."""
        windows = self._overhanging(padding)
        mean = padding - self.stride * (windows - 1) / 2
        return windows * (mean + (self.dilation - 1) / 2) / self.dilation


@dataclass(frozen=True)
class Sliding:
    """A convolution or a pool: a window that slides over a batch of images."""

    batch: int
    rows: Axis
    columns: Axis
    channels: int
    filters: int  # the output's channels

    @classmethod
    def of(cls, layer: Layer) -> Self:
        return cls.between(layer.data.shape, layer.output.shape, layer)

    @classmethod
    def between(cls, source: Shape, result: Shape, layer: Layer) -> Self:
        batch, height, width, channels = source
        _, rows, columns, filters = result
        window, stride, dilation = layer.window, layer.stride, layer.dilation
        if min(*window, *stride, *dilation) < 1:
            raise ValueError("a window's size, stride and dilation are at least 1")
        return cls(
            batch,
            Axis.of(height, window[0], stride[0], rows, dilation[0]),
            Axis.of(width, window[1], stride[1], columns, dilation[1]),
            channels,
            filters,
        )

    @property
    def taps(self) -> int:
        return self.rows.kernel * self.columns.kernel

    @property
    def is_3x3(self) -> bool:
        return self.rows.kernel == self.columns.kernel == 3

    @property
    def dilated(self) -> bool:
        return self.rows.dilation > 1 or self.columns.dilation > 1

    @property
    def multiplier(self) -> int:
        """A depthwise layer's outputs for each input channel."""
        return self.filters // self.channels

    @property
    def pixels(self) -> int:
        """The input's positions, in the whole batch."""
        return self.batch * self.rows.size * self.columns.size

    @property
    def places(self) -> int:
        """The output's positions, in the whole batch."""
        return self.batch * self.rows.outputs * self.columns.outputs

    @property
    def rows_inside(self) -> float:
        """The rows of all windows that fall inside the input."""
        return self.batch * self.rows.inside * self.columns.outputs

    @property
    def taps_inside(self) -> float:
        return self.batch * self.rows.inside * self.columns.inside

    def clipped(self, name: str, lanes: int) -> Amounts:
        """The loops that go over each window's part inside the input, once for each lane."""
        return {
            name: lanes * self.places,
            f"{name}_row": lanes * self.rows_inside,
            f"{name}_tap": lanes * self.taps_inside,
        }

    def whole(self, name: str, lanes: int) -> Amounts:
        """The loops that go over each window whole, and test each tap for being inside."""
        return {
            name: lanes * self.places,
            f"{name}_row": lanes * self.places * self.rows.kernel,
            f"{name}_test": lanes * self.places * self.taps,
            f"{name}_tap": lanes * self.taps_inside,
        }


def loop(name: str, times: float, length: int, *steps: int) -> Amounts:
    """A loop that is entered `times`, and covers `length` in the largest steps that still fit."""
    amounts = {name: times}
    for step in steps:
        trips, length = divmod(length, step)
        amounts[f"{name}_by{step}"] = times * trips
    return amounts


def copies(name: str, times: float, size_bytes: int) -> Amounts:
    """Calls of memcpy or memset on adjoining blocks, which are aligned if they are whole words."""
    if size_bytes < 16:
        return loop(f"{name}_short", times, size_bytes, 4, 1)
    if size_bytes % 4:
        return loop(f"{name}_unaligned", times, size_bytes, 1)
    return loop(name, times, size_bytes, 16, 4)


def misalignment(row_bytes: int) -> float:
    """The extra reads for a word of such rows: one if it starts mid-word, two on an odd address."""
    return (0, 1.25, 0.5, 1.25)[row_bytes % 4]


def added(*parts: Amounts) -> Amounts:
    total: Amounts = {}
    for part in parts:
        for name, trips in part.items():
            total[name] = total.get(name, 0) + trips
    return total


def nested(shape: Shape) -> Amounts:
    """A loop for each axis of a tensor."""
    return {"value": prod(shape), "row": prod(shape[:-1]), "plane": prod(shape[:-2])}


def dense_sizes(layer: Layer) -> tuple[int, int, int]:
    """A dense layer's rows, its outputs in a row, and its inputs in a row."""
    units, depth = layer.operand(1).shape
    return layer.output.elements // units, units, depth


def round_up(size: int, step: int) -> int:
    return -(-size // step) * step
