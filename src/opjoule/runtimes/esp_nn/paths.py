"""The path that a layer takes through ESP-NN 1.2.3 on an ESP32-S3, and the scratch it asks for.

This follows esp_nn_conv_esp32s3.c and esp_nn_depthwise_conv_s8_esp32s3.c. Another version of
ESP-NN has other paths, so change this package together with the firmware's idf_component.yml.
"""

from enum import Enum, auto
from typing import NamedTuple

from opjoule.graph.model import GraphError, Operator
from opjoule.graph.windows import window_of

BAND_3X3_BYTES = 40 * 1024  # a larger padded input is worked on a few rows at a time
BAND_WIDENED_BYTES = 48 * 1024  # likewise, for an input and a filter widened to 16 bits


class Route(Enum):
    POINTWISE = auto()
    GATHERED = auto()  # each window is copied into one row
    PADDED = auto()  # the whole input is copied with its padding
    DEPTHWISE_FAST = auto()
    DEPTHWISE_REPACKED = auto()  # copied to a multiple of 16 channels, and back
    DEPTHWISE_WIDENED = auto()  # to 16 bits
    DEPTHWISE_BANDED = auto()  # widened, a few rows at a time
    DEPTHWISE_UNEVEN = auto()  # copied to a multiple of 8 channels, widened, and copied back
    DEPTHWISE_PLAIN = auto()  # no vector code


class Axis(NamedTuple):
    size: int
    kernel: int
    stride: int
    outputs: int
    lead: int  # the padding before the input, which is all that ESP-NN is told

    @property
    def trail(self) -> int:
        """The padding that the last window needs after the input."""
        return max((self.outputs - 1) * self.stride + self.kernel - self.size - self.lead, 0)

    @property
    def padded(self) -> int:
        return self.size + 2 * self.lead

    @property
    def reach(self) -> int:
        """The length to which ESP-NN extends an input that has no leading padding."""
        return max(self.outputs * self.stride + self.kernel - 1, self.size)


class Convolution(NamedTuple):
    depthwise: bool
    rows: Axis
    columns: Axis
    channels: int
    filters: int  # the output's channels
    dilated: bool

    @property
    def taps(self) -> int:
        return self.rows.kernel * self.columns.kernel

    @property
    def positions(self) -> int:
        return self.rows.size * self.columns.size

    @property
    def leads(self) -> bool:
        return bool(self.rows.lead or self.columns.lead)

    @property
    def widened_bytes(self) -> int:
        """Of a depthwise layer's input and filter."""
        return 2 * (self.taps * self.filters + self.positions * self.channels)

    @property
    def route(self) -> Route:
        return self._depthwise_route() if self.depthwise else self._standard_route()

    def _standard_route(self) -> Route:
        if self.taps == self.rows.stride == self.columns.stride == 1:
            return Route.POINTWISE
        short_rows = self.columns.kernel * self.channels < 16 <= self.taps * self.channels
        return Route.GATHERED if short_rows else Route.PADDED

    def _depthwise_route(self) -> Route:
        channels, multiplier = self.channels, self.filters // self.channels
        if multiplier > 1 or channels <= 3:
            return Route.DEPTHWISE_PLAIN if multiplier % 4 else Route.DEPTHWISE_WIDENED
        if channels % 8:
            return Route.DEPTHWISE_UNEVEN
        if not self.rows.kernel == self.columns.kernel == 3:
            large = self.widened_bytes > BAND_WIDENED_BYTES
            return Route.DEPTHWISE_BANDED if large else Route.DEPTHWISE_WIDENED
        if channels % 16 == 0:
            return Route.DEPTHWISE_FAST
        return Route.DEPTHWISE_WIDENED if channels == 8 else Route.DEPTHWISE_REPACKED

    @property
    def scratch_bytes(self) -> int:
        rows, columns, channels, filters = self.rows, self.columns, self.channels, self.filters
        by_8, by_16 = round_up(channels, 8), round_up(channels, 16)
        outputs = rows.outputs * columns.outputs
        match self.route:
            case Route.POINTWISE:
                copied = self.positions * by_8 * bool(channels % 8)
                return copied + by_8 * filters + 16 * by_8 * (self.positions >= 8) + 64
            case Route.GATHERED:
                return 4 * filters + (filters + 1) * round_up(self.taps * channels, 16) + 96
            case Route.PADDED:
                reach = rows.reach * columns.reach
                copies = rows.padded * columns.padded * self.leads
                copies += reach * (reach > self.positions)
                weights = self.taps * by_16 + rows.kernel * round_up(columns.kernel * channels, 16)
                return copies * channels + (weights + 4) * filters + 64
            case Route.DEPTHWISE_FAST:
                height, width = (a.padded if self.leads else a.reach for a in (rows, columns))
                if height * width == self.positions:
                    height = 0
                elif height * width * channels > BAND_3X3_BYTES:
                    height = 3
                return (9 + height * width) * channels + 16
            case Route.DEPTHWISE_REPACKED:
                height, width = (axis.reach + 2 * axis.lead for axis in (rows, columns))
                return (9 + height * width + outputs) * by_16 + 64
            case Route.DEPTHWISE_WIDENED:
                return self.widened_bytes + 32
            case Route.DEPTHWISE_BANDED:
                return 2 * (self.taps + columns.size * rows.kernel) * channels + 32
            case Route.DEPTHWISE_UNEVEN:
                widened = 2 * (self.taps + self.positions) * by_8
                return widened + round_up(outputs * by_8, 16) + 12 * by_8 + 16
            case Route.DEPTHWISE_PLAIN:
                return 32


def on_int8(operator: Operator, *names: str) -> bool:
    """Whether it is one of these, from INT8 to INT8. ESP-NN takes no other type."""
    if operator.custom or operator.name not in names or not operator.outputs:
        return False
    return operator.operand(0).dtype == operator.outputs[0].dtype == "int8"


def convolution(operator: Operator) -> Convolution | None:
    """None for anything but an INT8 convolution, standard or depthwise."""
    if not on_int8(operator, "CONV_2D", "DEPTHWISE_CONV_2D"):
        return None
    operator.operand(1, 4)
    source, result, window = operator.operand(0, 4).shape, operator.outputs[0], window_of(operator)
    if len(result.shape) != 4 or min(source[3], *window.stride) < 1:
        raise GraphError(f"is corrupt: a {operator.name} has an impossible shape or stride")
    axes = []
    for size, kernel, stride, dilation, outputs in zip(
        source[1:3], window.kernel, window.stride, window.dilation, result.shape[1:3], strict=True
    ):
        padding = max((outputs - 1) * stride + (kernel - 1) * dilation + 1 - size, 0)
        axes.append(Axis(size, kernel, stride, outputs, padding // 2))
    depthwise, dilated = operator.name == "DEPTHWISE_CONV_2D", max(window.dilation) > 1
    return Convolution(depthwise, axes[0], axes[1], source[3], result.shape[3], dilated)


def scratch_bytes(operator: Operator) -> int:
    """It is asked for even where the layer then runs in reference code, as a dilated one does."""
    if layer := convolution(operator):
        return layer.scratch_bytes
    if on_int8(operator, "SOFTMAX"):
        return 4 * sum(operator.operand(0).shape[1:2])  # the second axis, whatever the rank
    return 0


def round_up(size: int, step: int) -> int:
    return -(-size // step) * step
