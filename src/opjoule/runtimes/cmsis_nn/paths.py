"""The kernel that CMSIS-NN runs for a layer, and the trips of that kernel's loops.

This follows CMSIS-NN's wrappers at commit 4ab83cc3, as TFLite Micro calls them at 90b983c2.
`dsp` says whether the core has the DSP extension, as a Cortex-M4 does and an M0+ does not.
"""

from math import ceil, prod

from opjoule.runtimes.layers import Layer
from opjoule.runtimes.tflm import kernels as reference
from opjoule.runtimes.work import (
    Amounts,
    Sliding,
    Work,
    added,
    copies,
    dense_sizes,
    loop,
    misalignment,
    nested,
)

_REVERSED_ABOVE_CHANNELS = 16  # REVERSE_TCOL_EFFICIENT_THRESHOLD
_ACCELERATOR_BYTES = 256  # two filters of a 1×1 layer stay in a flash accelerator up to this size
_MAX_32_BIT_DEPTH = 512  # MAX_COL_COUNT: a deeper INT16 sum goes on in 64 bits
_STEMS = {
    "ADD": "arm_elementwise_add",
    "AVERAGE_POOL_2D": "arm_avgpool",
    "BATCH_MATMUL": "arm_batch_matmul",
    "CONV_2D": "arm_convolve",
    "DEPTHWISE_CONV_2D": "arm_depthwise_conv",
    "FULLY_CONNECTED": "arm_fully_connected",
    "MAX_POOL_2D": "arm_max_pool",
    "MUL": "arm_elementwise_mul",
    "PAD": "arm_pad",
    "PADV2": "arm_pad",
    "SOFTMAX": "arm_softmax",
    "SVDF": "arm_svdf",
    "TRANSPOSE": "arm_transpose",
    reference.LSTM: "arm_lstm_unidirectional",
}
_INT8_ONLY = ("PAD", "PADV2", "SVDF", "TRANSPOSE")


def work(layer: Layer, dsp: bool) -> Work | None:
    if not (name := kernel(layer, dsp)):
        return reference.work(layer)
    caveat = reference.unpacking(layer)
    if layer.operator == "CONV_2D" and _groups(layer) > 1:
        caveat = "no grouped convolution was emulated"
    return Work(name, _loops(layer, name, dsp), _passes(layer, name), caveat)


def kernel(layer: Layer, dsp: bool) -> str:
    """The function of CMSIS-NN that does a layer's work, or "" if reference code does."""
    if layer.custom or reference.is_hybrid(layer):
        return ""
    match layer.operator, layer.data.dtype:
        case "CONV_2D", "int8":
            if layer.window != (1, 1) or layer.dilation != (1, 1) or _groups(layer) > 1:
                return "arm_convolve_s8"  # arm_convolve_1_x_n_s8 also ends here, without Helium
            return "arm_convolve_1x1_s8_fast" if layer.stride == (1, 1) else "arm_convolve_1x1_s8"
        case "DEPTHWISE_CONV_2D", "int8":
            return _depthwise_kernel(Sliding.of(layer), dsp)
        case "FULLY_CONNECTED", "int8":
            if len(layer.output.shape) > 2 and layer.operand(1).shape[-1] % 4 == 0:
                return "arm_convolve_1x1_s8_fast"
            return f"arm_fully_connected{'_per_channel' * layer.per_channel}_s8"
        case "TRANSPOSE_CONV", "int8":
            reverse = max(layer.stride) <= 2 and layer.data.shape[3] > _REVERSED_ABOVE_CHANNELS
            return f"arm_transpose_conv_s8{'_reversed' * reverse}"
        case "ADD" | "MUL", _ if reference.broadcasts(layer):
            return ""
        case operator, "int8" if operator in _STEMS:
            return f"{_STEMS[operator]}_s8"
        case operator, "int16" if operator in _STEMS and operator not in _INT8_ONLY:
            return f"{_STEMS[operator]}_s16"
    return ""


def _depthwise_kernel(conv: Sliding, dsp: bool) -> str:
    if conv.batch == 1 and not conv.dilated:
        if conv.multiplier == 1 and conv.is_3x3:
            return "arm_depthwise_conv_3x3_s8"
        if conv.multiplier == 1 and dsp:
            return "arm_depthwise_conv_s8_opt"
        if conv.multiplier % 4 == 0:
            return "depthwise_conv_s8_mult_4"
    return "arm_depthwise_conv_s8"


def _groups(layer: Layer) -> int:
    return layer.data.shape[3] // layer.operand(1).shape[3]


def _passes(layer: Layer, name: str) -> int:
    """A 1×1 kernel keeps two filters while it goes over the image. The others go over them all."""
    rows = prod(layer.output.shape[:-1])
    if name == "arm_convolve_1x1_s8_fast":
        return 1
    if name == "arm_convolve_1x1_s8":
        return prod(layer.output.shape[:2])
    if layer.operator == "CONV_2D":
        return ceil(rows / 2)
    return reference.passes(layer)


def _loops(layer: Layer, name: str, dsp: bool) -> Amounts:
    if own := _LOOPS.get(name):
        return own(layer)
    together = 2 if dsp else 3
    match layer.operator:
        case "FULLY_CONNECTED":
            return _rows_by_matrix(*dense_sizes(layer), together)
        case "BATCH_MATMUL":
            *rows, units = layer.output.shape
            product = _rows_by_matrix(prod(rows), units, reference.matmul_depth(layer), together)
            return {**product, **reference.matmul_transposes(layer)}
        case "AVERAGE_POOL_2D":
            pool = Sliding.of(layer)
            if dsp:
                return {**pool.clipped("place", 1), **pool.clipped("output", pool.channels)}
            return {"place": pool.places, **pool.whole("output", pool.channels)}
        case "MAX_POOL_2D":
            return _max_pool(layer)
        case "TRANSPOSE":  # a matrix has a loop of its own
            shape = layer.data.shape
            return (
                nested(shape) if len(shape) > 2 else {"matrix_row": shape[0], "cell": prod(shape)}
            )
        case reference.LSTM:
            return _lstm(layer)
    return reference.arithmetic(layer) or {}  # the same loops, with less in them


def _pointwise(layer: Layer) -> Amounts:
    """arm_nn_mat_mult_nt_t_s8, in tiles of two rows by two filters. A stride makes a call a row."""
    filters, depth = layer.operand(1).shape[0], layer.operand(1).shape[-1]
    calls = 1 if layer.stride == (1, 1) else prod(layer.output.shape[:2])
    rows, pairs = layer.output.elements // filters // calls, calls * (filters // 2)
    return {
        "product": calls,
        # Two of the inner loops together outgrow a flash accelerator's 1 KB of code.
        "mixed_pair": pairs * bool((rows > 1 and rows % 2) or (depth > 16 and depth % 16)),
        **loop("weight_sums", pairs, depth, 1),
        **loop("tile", pairs * (rows // 2), depth, 16, 4, 1),
        **loop("odd_row", pairs * (rows % 2), depth, 16, 4, 1),
        **loop("odd_filter", calls * (filters % 2) * rows, depth, 1),
        "unaligned_word": pairs * ceil(rows / 2) * (depth // 4) * misalignment(depth),
        "deep_tile_by16": pairs * (rows // 2) * (depth // 16) * (2 * depth >= _ACCELERATOR_BYTES),
    }


def _gathered(layer: Layer) -> Amounts:
    """Each window is copied into a column, and two columns are multiplied by two filters."""
    conv, groups = Sliding.of(layer), _groups(layer)
    channels, filters = conv.channels // groups, conv.filters // groups
    depth, images = conv.taps * channels, conv.batch * groups
    pairs, odd = (images * part for part in divmod(conv.places // conv.batch, 2))
    tap_bytes = layer.data.bytes // conv.pixels // groups
    tiles, slow = pairs * (filters // 2), 0
    if layer.data.dtype == "int16":
        depth, slow = min(depth, _MAX_32_BIT_DEPTH), max(depth - _MAX_32_BIT_DEPTH, 0)
    return {
        "window_row": groups * conv.places * conv.rows.kernel,
        **copies("copy", groups * conv.taps_inside, tap_bytes),
        **copies("fill", groups * (conv.places * conv.taps - conv.taps_inside), tap_bytes),
        **loop("column", groups * conv.places, depth, 4, 1),
        "column_pair": pairs,
        **loop("tile", tiles, depth, 4, 1),
        **loop("odd_filter", pairs * (filters % 2), depth, 4, 1),
        **loop("odd_column", odd * filters, depth + slow, 4, 1),
        "unaligned_word": (pairs + odd) * filters * (depth // 4) * misalignment(depth + slow),
        "mac_in_64_bits": 2 * pairs * filters * slow,
    }


def _depthwise_3x3(layer: Layer) -> Amounts:
    conv = Sliding.of(layer)
    quads, left = divmod(conv.channels, 4)
    unaligned = quads * conv.taps_inside * misalignment(conv.channels)
    loops = {**conv.clipped("quad", quads), **conv.clipped("single", left)}
    return {"place": conv.places, **loops, "unaligned_tap": unaligned}


def _depthwise_widened(layer: Layer) -> Amounts:
    """Each window is widened to 16 bits. Four channels at once then take its taps in twos."""
    conv = Sliding.of(layer)
    quads, left = divmod(conv.channels, 4)
    padding = conv.places * conv.taps - conv.taps_inside
    return {
        "place": conv.places,
        "window_row": conv.rows_inside,
        **loop("widen", conv.taps_inside, conv.channels, 4, 1),
        "fill": conv.rows_inside * conv.columns.kernel - conv.taps_inside,
        "fill_value": padding * conv.channels,
        **loop("quad", conv.places * quads, conv.taps, 2, 1),
        **loop("single", conv.places * left, conv.taps, 1),
        "unaligned_tap": conv.places * quads * conv.taps * misalignment(conv.channels),
    }


def _depthwise_in_fours(layer: Layer) -> Amounts:
    conv = Sliding.of(layer)
    quads = conv.clipped("quad", conv.filters // 4)
    return {"place": conv.places, "channel": conv.places * conv.channels, **quads}


def _depthwise_plain(layer: Layer) -> Amounts:
    """A dilated window's bounds take two divisions for each axis."""
    conv = Sliding.of(layer)
    dilated_axes = (conv.rows.dilation > 1) + (conv.columns.dilation > 1)
    return {
        "place": conv.places,
        "channel": conv.places * conv.channels,
        **conv.clipped("output", conv.filters),
        "dilated_axis": conv.places * conv.filters * dilated_axes,
    }


def _rows_by_matrix(rows: int, units: int, depth: int, together: int) -> Amounts:
    """arm_nn_vec_mat_mult_t, which works out several outputs `together` and the rest singly."""
    groups, left = divmod(units, together)
    return {
        "row": rows,
        **loop("group", rows * groups, depth, 8, 4, 1),
        **loop("single", rows * left, depth, 4, 1),
        "unaligned_mac": rows * units * depth * misalignment(depth),
    }


def _dense_16(layer: Layer) -> Amounts:
    rows, units, depth = dense_sizes(layer)
    slow = max(depth - _MAX_32_BIT_DEPTH, 0)
    return {**_rows_by_matrix(rows, units, depth - slow, 2), "mac_in_64_bits": rows * units * slow}


def _lstm(layer: Layer) -> Amounts:
    """Each of four gates multiplies the input, and from the second step on the last output."""
    *rows, units = layer.output.shape
    steps = prod(rows)
    gates = (
        loop("gate", 4 * steps * units, layer.data.shape[-1], 4, 1),
        loop("gate", 4 * (steps - rows[0]) * units, units, 4, 1),
    )
    return added({"step": steps, "unit": steps * units}, *gates)


def _transposed_by_rows(layer: Layer) -> Amounts:
    conv = reference.transposed(layer)
    return {
        "output": layer.output.elements,
        "filter": conv.places * conv.channels,
        **loop("tap", conv.places * conv.channels * conv.taps, conv.filters, 4, 1),
    }


def _transposed_as_convolution(layer: Layer) -> Amounts:
    """The filter is reversed, and slides over the input with zeros between its values."""
    conv = reference.transposed(layer)
    return {
        "weight": layer.operand(1).elements,
        "tap": conv.pixels * conv.taps,
        **loop("output", layer.output.elements, conv.taps * conv.filters, 1),
        "window_value": conv.pixels * conv.taps * conv.filters,
    }


def _max_pool(layer: Layer) -> Amounts:
    """A window's first tap is copied, and each later one compared with it, a word at a time."""
    pool = Sliding.of(layer)
    tap_bytes = layer.data.bytes // pool.pixels
    later_taps = pool.taps_inside - pool.places
    return {
        "place": pool.places,
        "window_row": pool.rows_inside,
        "output": layer.output.elements,
        **loop("compare", later_taps, tap_bytes, 4, 1),
        "unaligned_byte": pool.taps_inside * tap_bytes * misalignment(tap_bytes),
    }


def _pad(layer: Layer) -> Amounts:
    """Whole rows are copied, or single positions if the channels are padded."""
    shape = layer.data.shape
    rows = prod(shape[:-2])
    pieces = rows if shape[-1] == layer.output.shape[-1] else prod(shape[:-1])
    copied, filled = layer.data.elements, layer.output.elements - layer.data.elements
    return {
        "row": rows,
        "padded_place": pieces * (pieces > rows),
        "filled": filled,
        "copied": copied,
        "short_byte": copied * (copied < 16 * pieces),
        "unaligned_byte": copied * max(map(misalignment, (layer.output.shape[-1], shape[-1]))),
    }


_LOOPS = {
    "arm_convolve_1x1_s8_fast": _pointwise,
    "arm_convolve_1x1_s8": _pointwise,
    "arm_convolve_s8": _gathered,
    "arm_convolve_s16": _gathered,
    "arm_depthwise_conv_3x3_s8": _depthwise_3x3,
    "arm_depthwise_conv_s8_opt": _depthwise_widened,
    "depthwise_conv_s8_mult_4": _depthwise_in_fours,
    "arm_depthwise_conv_s8": _depthwise_plain,
    "arm_depthwise_conv_s16": _depthwise_plain,
    "arm_fully_connected_s16": _dense_16,
    "arm_transpose_conv_s8": _transposed_by_rows,
    "arm_transpose_conv_s8_reversed": _transposed_as_convolution,
    "arm_pad_s8": _pad,
}
