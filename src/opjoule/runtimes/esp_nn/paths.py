"""The path that a layer takes through ESP-NN 1.2.3 on an ESP32-S3, and the trips of its loops.

This follows esp_nn_conv_esp32s3.c and esp_nn_depthwise_conv_s8_esp32s3.c, as esp-tflite-micro 1.4.0
calls them. Another version of ESP-NN has other paths, so change this package together with the
firmware's idf_component.yml.
"""

from dataclasses import dataclass, replace
from enum import Enum, auto
from math import gcd

from opjoule.graph.model import GraphError, Operator
from opjoule.runtimes.layers import Layer, layer_of
from opjoule.runtimes.tflm import kernels as reference
from opjoule.runtimes.work import Amounts, Sliding, Work, copies, dense_sizes, loop, round_up

BAND_3X3_BYTES = 40 * 1024  # a larger padded input is worked on a few rows at a time
BAND_WIDENED_BYTES = 48 * 1024  # likewise, for an input and a filter widened to 16 bits
_SUMS_IN_C_ABOVE = 16384  # weights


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


@dataclass(frozen=True)
class Convolution(Sliding):
    """An INT8 convolution, with the route that decides its work, its scratch and its faults."""

    depthwise: bool = False

    @property
    def positions(self) -> int:
        """Of one image of the input."""
        return self.rows.size * self.columns.size

    @property
    def leads(self) -> bool:
        return bool(self.rows.lead or self.columns.lead)

    @property
    def widened_bytes(self) -> int:
        """Of a depthwise layer's input and filter."""
        return 2 * (self.taps * self.filters + self.positions * self.channels)

    @property
    def repacks(self) -> bool:
        """Whether a 3×3 layer is copied to 16s of channels. Padding of one axis alone forces it."""
        lopsided = self.route is Route.DEPTHWISE_FAST and self.rows.lead != self.columns.lead
        return lopsided or self.route is Route.DEPTHWISE_REPACKED

    @property
    def route(self) -> Route:
        return self._depthwise_route() if self.depthwise else self._standard_route()

    def _standard_route(self) -> Route:
        if self.taps == self.rows.stride == self.columns.stride == 1:
            return Route.POINTWISE
        short_rows = self.columns.kernel * self.channels < 16 <= self.taps * self.channels
        return Route.GATHERED if short_rows else Route.PADDED

    def _depthwise_route(self) -> Route:
        channels, multiplier = self.channels, self.multiplier
        if multiplier > 1 or channels <= 3:
            return Route.DEPTHWISE_PLAIN if multiplier % 4 else Route.DEPTHWISE_WIDENED
        if channels % 8:
            return Route.DEPTHWISE_UNEVEN
        if not self.is_3x3:
            large = self.widened_bytes > BAND_WIDENED_BYTES
            return Route.DEPTHWISE_BANDED if large else Route.DEPTHWISE_WIDENED
        if channels % 16 == 0:
            return Route.DEPTHWISE_FAST
        return Route.DEPTHWISE_WIDENED if channels == 8 else Route.DEPTHWISE_REPACKED


def on_int8(operator: Operator, *names: str) -> bool:
    """Whether it is one of these, from INT8 to INT8. ESP-NN takes no other type."""
    if operator.custom or operator.name not in names or not operator.outputs:
        return False
    return operator.operand(0).dtype == operator.outputs[0].dtype == "int8"


def convolution(operator: Operator) -> Convolution | None:
    """None for anything but an INT8 convolution, standard or depthwise."""
    if not on_int8(operator, "CONV_2D", "DEPTHWISE_CONV_2D"):
        return None
    operator.operand(0, 4)
    operator.operand(1, 4)
    layer = layer_of(operator)
    if len(layer.output.shape) != 4 or min(layer.data.shape[3], *layer.stride) < 1:
        raise GraphError(f"is corrupt: a {operator.name} has an impossible shape or stride")
    return convolution_of(layer)


def convolution_of(layer: Layer) -> Convolution:
    return replace(Convolution.of(layer), depthwise=layer.operator == "DEPTHWISE_CONV_2D")


def work(layer: Layer) -> Work | None:
    """With the vector kernels, which is ESP-NN's default."""
    if not _is_taken(layer):
        return reference.work(layer)
    match layer.operator:
        case "CONV_2D":
            found = _standard(convolution_of(layer), layer)
        case "DEPTHWISE_CONV_2D":
            found = _depthwise(convolution_of(layer))
        case "FULLY_CONNECTED":
            found = _dense(layer)
        case "AVERAGE_POOL_2D" | "MAX_POOL_2D":
            lanes = gcd(layer.data.shape[3], 8)
            found = _pool(layer, lanes if lanes >= 4 else 1)
        case "SOFTMAX":
            found = Work("softmax", reference.softmax(layer))
        case operator:
            found = Work(operator.lower(), loop("tensor", 1, layer.output.elements, 8, 1))
    return found._replace(caveat=found.caveat or reference.unpacking(layer))


def ansi_work(layer: Layer) -> Work | None:
    """With the plain C kernels, whose loops are those of dw_c and take its names."""
    if not _is_taken(layer):
        return reference.work(layer)
    outputs, passes = layer.output.elements, reference.passes(layer)
    match layer.operator:
        case "CONV_2D":
            conv = Sliding.of(layer)
            taps = conv.taps_inside * conv.filters
            amounts = {"single": outputs, "single_row": taps, "single_tap": taps * conv.channels}
            return Work("conv_ansi", amounts, passes)
        case "DEPTHWISE_CONV_2D":
            conv = Sliding.of(layer)
            return Work("dw_ansi", conv.clipped("single", conv.filters), passes)
        case "FULLY_CONNECTED":
            macs = outputs * dense_sizes(layer)[2]
            return Work("fc_ansi", {"single": outputs, "single_tap": macs}, passes)
        case "AVERAGE_POOL_2D" | "MAX_POOL_2D":
            return _pool(layer, 1)
        case "SOFTMAX":
            return Work("softmax_ansi", reference.softmax(layer))
    return Work(f"{layer.operator.lower()}_ansi", {"value": outputs})


def _is_taken(layer: Layer) -> bool:
    """Whether esp-tflite-micro hands the layer to ESP-NN, and not to reference code."""
    if layer.data.dtype != "int8" or reference.is_hybrid(layer):
        return False
    if layer.operator in ("CONV_2D", "DEPTHWISE_CONV_2D"):
        return layer.dilation == (1, 1)
    if layer.operator in ("ADD", "MUL"):
        return not reference.broadcasts(layer)
    return layer.operator in ("FULLY_CONNECTED", "AVERAGE_POOL_2D", "MAX_POOL_2D", "SOFTMAX")


def _standard(conv: Convolution, layer: Layer) -> Work:
    if conv.route is Route.POINTWISE:
        return _pointwise(conv)
    return _gathered(conv) if conv.route is Route.GATHERED else _padded(conv, layer)


def _pointwise(conv: Convolution) -> Work:
    """Eight positions are transposed and multiplied at once. The rest go singly."""
    eights, singles = (conv.batch * part for part in divmod(conv.positions, 8))
    amounts = {
        **loop("transpose", eights, conv.channels, 8, 1),
        **loop("eight", eights * conv.filters, conv.channels, 8, 1),
        "single_place": singles,
        **loop("single", singles * conv.filters, conv.channels, 8, 1),
    }
    return Work("conv_1x1_c" if conv.channels % 8 else "conv_1x1", amounts, eights + singles)


def _gathered(conv: Convolution) -> Work:
    """Inner windows are copied by rows, and those on the border tap by tap."""
    depth, inner = conv.taps * conv.channels, conv.batch * conv.rows.inner * conv.columns.inner
    inner_rows = inner * conv.rows.kernel
    amounts = {
        **loop("filter", conv.batch * conv.filters, depth, 1),
        "place": conv.places,
        **loop("inner_row", inner_rows, conv.columns.kernel * conv.channels, 4, 1),
        "border_row": (conv.places - inner) * conv.rows.kernel,
        "border_tap": (conv.rows_inside - inner_rows) * conv.columns.kernel,
        **loop("border_copy", conv.taps_inside - inner * conv.taps, conv.channels, 1),
        **loop("output", conv.places * conv.filters, round_up(depth, 16), 16),
    }
    return Work("conv_im2col", amounts, conv.batch)


def _padded(conv: Convolution, layer: Layer) -> Work:
    """Every call sums the weights, unless the input's zero point is 0, and may copy them."""
    row_bytes, outputs = conv.columns.kernel * conv.channels, conv.places * conv.filters
    vectors, rows = round_up(row_bytes, 16) // 16, outputs * conv.rows.kernel
    weights = conv.filters * conv.taps * conv.channels
    amounts = {
        "place": conv.places,
        "filter": conv.batch * conv.filters,
        "output": outputs,
        **loop("row", rows, vectors - 1, 2, 1),
        "long_row": rows * (vectors > 2),
        **_padding(conv),
    }
    if not layer.zero_offset:
        amounts["sum_in_c" if weights > _SUMS_IN_C_ABOVE else "sum"] = conv.batch * weights
    if row_bytes % 16:
        amounts |= copies("repack", conv.batch * conv.filters * conv.rows.kernel, row_bytes)
    elif not layer.aligned:
        amounts["realign"] = conv.batch * weights
    products = conv.places if layer.aligned and not row_bytes % 16 else conv.batch
    return Work("conv_general", amounts, products + conv.batch * (not layer.zero_offset))


def _padding(conv: Convolution) -> Amounts:
    """The input is copied with its padding, by one routine if any leads and else by another."""
    rows, columns, values = conv.rows, conv.columns, conv.pixels * conv.channels
    if conv.leads:
        name, places = "pad", rows.padded * columns.padded
    else:
        name, places = "pad_end", rows.reach * columns.reach
    if places == conv.positions:
        return {}
    filled = conv.batch * places * conv.channels - values
    return {f"{name}_row": conv.batch * rows.size, f"{name}_copy": values, f"{name}_fill": filled}


def _depthwise(conv: Convolution) -> Work:
    """Vector kernels copy the weights first, so they read them once."""
    route = conv.route
    if route is Route.DEPTHWISE_PLAIN:
        amounts = conv.clipped("single", conv.filters)
        if conv.multiplier == 1:
            return Work("dw_c_mult1", {**amounts, "place": conv.places}, conv.places)
        caveat = "no depth multiplier above 4 was emulated in this kernel" * (conv.multiplier > 4)
        return Work(
            "dw_c", {**amounts, "channel": conv.places * conv.channels}, conv.places, caveat
        )
    if conv.repacks:
        name, amounts = "dw_3x3_widened", _repacked(conv)
    elif route is Route.DEPTHWISE_FAST:
        name, amounts = _depthwise_3x3(conv)
    else:
        name, amounts = _widened(conv)
    return Work(name, amounts, conv.batch)


def _depthwise_3x3(conv: Convolution) -> tuple[str, Amounts]:
    amounts = {**loop("place", conv.places, conv.channels, 16), "channel": conv.channels}
    if not conv.leads or conv.rows.padded * conv.columns.padded * conv.channels <= BAND_3X3_BYTES:
        return "dw_3x3", {**amounts, **_padding(conv)}
    bands = loop("band", conv.batch * conv.rows.outputs, 3 * conv.columns.padded * conv.channels, 1)
    return "dw_3x3_rows", {**amounts, **bands}


def _repacked(conv: Convolution) -> Amounts:
    channels = round_up(conv.channels, 16)
    return {
        "channel": channels,
        **loop("pixel", conv.pixels, channels, 16),
        **loop("place", conv.places, channels, 16),
    }


def _widened(conv: Convolution) -> tuple[str, Amounts]:
    """The input and the weights become 16-bit values, of which a vector holds eight."""
    route, lanes, values = conv.route, 8, conv.pixels * conv.channels
    amounts: Amounts = {"place": conv.places, "weight": conv.batch * conv.taps * conv.filters}
    if route is Route.DEPTHWISE_UNEVEN:
        name = "dw_s16_widened"
        amounts |= {"pixel": conv.pixels, "output": conv.places * conv.filters}
    elif route is Route.DEPTHWISE_BANDED:
        # Each band holds its rows of padding, so the kernel sees whole windows.
        conv = replace(conv, rows=conv.rows._replace(size=conv.rows.reach, lead=0))
        bands = conv.batch * conv.rows.outputs
        name, values = "dw_s16_rows", bands * conv.rows.kernel * conv.columns.size * conv.channels
    elif conv.multiplier % 8 == 4:
        name, lanes = "dw_mult4", 4
    else:
        name = "dw_s16" if conv.multiplier == 1 else "dw_mult8"
        if conv.is_3x3:
            name = "dw_3x3_s16" if conv.multiplier == 1 else "dw_mult8_3x3"
    vectors = conv.clipped("vector", round_up(conv.filters, lanes) // lanes)
    return name, {**amounts, "widened": values, **vectors}


def _dense(layer: Layer) -> Work:
    """Rows that are short or start off a multiple of 16 bytes go to the slower 16-bit kernel.

    The faster one sums every weight for every row, unless the input's zero point is 0.
    """
    rows, units, depth = dense_sizes(layer)
    period = 16 // gcd(depth, 16)
    fast = round_up(rows, period) // period if depth >= 16 else 0
    summed = fast * (not layer.zero_offset)
    amounts = {
        "row": rows,
        **loop("output", fast * units, depth, 16, 1),
        **loop("sum", summed * units, depth, 1),
        **loop("slow_output", (rows - fast) * units, depth, 8, 1),
    }
    name = f"fc{'' if fast else '_s16'}{'_per_channel' * layer.per_channel}"
    return Work(name, amounts, rows + summed)


def _pool(layer: Layer, lanes: int) -> Work:
    pool = Sliding.of(layer)
    amounts = {"place": pool.places, **pool.clipped("vector", pool.channels // lanes)}
    return Work(f"{layer.operator.lower()}_{'c' if lanes == 1 else lanes}", amounts)
