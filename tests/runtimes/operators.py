"""A sound graph of one operator in any type, and what the tflite-micro wheel makes of a file."""

import subprocess
import sys

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from opjoule.graph.tflite.writer import GraphWriter

DTYPES = ("float32", "float16", "int8", "uint8", "int16", "int32", "int64", "bool")
SHAPE = (1, 4, 4, 4)
_STRIDES = {"strideH": 1, "strideW": 1}
_POOL = schema.Pool2DOptionsT(filterHeight=1, filterWidth=1, **_STRIDES)
_PADS, _CROPS = [[0, 0], [1, 1], [1, 1], [0, 0]], [[0, 0], [0, 0]]
_UNARY = (
    "ABS CAST CEIL COS ELU EXP FLOOR GELU HARD_SWISH LOG LOGICAL_NOT LOGISTIC NEG RELU RELU6 "
    "RELU_N1_TO_1 ROUND RSQRT SIN SQRT SQUARE TANH ZEROS_LIKE"
)
_COMPARING = ["EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL"]
_BINARY = "FLOOR_DIV FLOOR_MOD LOGICAL_AND LOGICAL_OR MAXIMUM MINIMUM POW PRELU SQUARED_DIFFERENCE"
# Name -> its inputs ("x" is an activation, the rest are int32 constants), output shape and options.
RECIPES = {
    **{name: (["x"], SHAPE, None) for name in _UNARY.split()},
    **{name: (["x", "x"], SHAPE, None) for name in _BINARY.split() + _COMPARING},
    **{
        name: (["x", "x"], SHAPE, getattr(schema, f"{name.title()}OptionsT")())
        for name in ("ADD", "SUB", "MUL", "DIV")
    },
    **{f"{kind}_POOL_2D": (["x"], SHAPE, _POOL) for kind in ("AVERAGE", "MAX", "L2")},
    **{
        name: (["x", [1, 2]], (1, 4), schema.ReducerOptionsT())
        for name in ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD")
    },
    **{name: (["x", [3]], (1, 4, 4), None) for name in ("ARG_MAX", "ARG_MIN")},
    "BATCH_TO_SPACE_ND": (["x", [1, 1], _CROPS], SHAPE, None),
    "SPACE_TO_BATCH_ND": (["x", [1, 1], _CROPS], SHAPE, None),
    "BATCH_MATMUL": (["x", "x"], SHAPE, schema.BatchMatMulOptionsT()),
    "CONCATENATION": (["x", "x"], (1, 4, 4, 8), schema.ConcatenationOptionsT(3)),
    "DEPTH_TO_SPACE": (["x"], (1, 8, 8, 1), schema.DepthToSpaceOptionsT(2)),
    "SPACE_TO_DEPTH": (["x"], (1, 2, 2, 16), schema.SpaceToDepthOptionsT(2)),
    "DEQUANTIZE": (["x"], SHAPE, None),
    "QUANTIZE": (["x"], SHAPE, None),
    "EXPAND_DIMS": (["x", [0]], (1, *SHAPE), None),
    "GATHER": (["x", [0]], SHAPE, schema.GatherOptionsT()),
    "L2_NORMALIZATION": (["x"], SHAPE, schema.L2NormOptionsT()),
    "LEAKY_RELU": (["x"], SHAPE, schema.LeakyReluOptionsT(0.1)),
    "LOG_SOFTMAX": (["x"], SHAPE, None),
    "MIRROR_PAD": (["x", _PADS], (1, 6, 6, 4), schema.MirrorPadOptionsT()),
    "PACK": (["x", "x"], (2, *SHAPE), schema.PackOptionsT(2)),
    "PAD": (["x", _PADS], (1, 6, 6, 4), None),
    "RESHAPE": (["x", [1, 64]], (1, 64), None),
    "RESIZE_BILINEAR": (["x", [8, 8]], (1, 8, 8, 4), schema.ResizeBilinearOptionsT()),
    "RESIZE_NEAREST_NEIGHBOR": (
        ["x", [8, 8]],
        (1, 8, 8, 4),
        schema.ResizeNearestNeighborOptionsT(),
    ),
    "SLICE": (["x", [0] * 4, SHAPE], SHAPE, None),
    "SOFTMAX": (["x"], SHAPE, schema.SoftmaxOptionsT(1.0)),
    "SPLIT": ([[3], "x"], SHAPE, schema.SplitOptionsT(1)),
    "SPLIT_V": (["x", [4], [3]], SHAPE, schema.SplitVOptionsT(1)),
    "SQUEEZE": (["x"], (4, 4, 4), schema.SqueezeOptionsT()),
    "STRIDED_SLICE": (["x", [0] * 4, SHAPE, [1] * 4], SHAPE, schema.StridedSliceOptionsT()),
    "TILE": (["x", [1] * 4], SHAPE, None),
    "TRANSPOSE": (["x", [0, 2, 1, 3]], SHAPE, None),
    "UNPACK": (["x"], (4, 4, 4), schema.UnpackOptionsT(1)),
}
# Name -> the weights' shape, and the options.
WEIGHTED = {
    "CONV_2D": ((4, 1, 1, 4), schema.Conv2DOptionsT(**_STRIDES)),
    "DEPTHWISE_CONV_2D": (
        (1, 1, 1, 4),
        schema.DepthwiseConv2DOptionsT(depthMultiplier=1, **_STRIDES),
    ),
    "FULLY_CONNECTED": ((4, 4), schema.FullyConnectedOptionsT(keepNumDims=True)),
    "TRANSPOSE_CONV": ((4, 1, 1, 4), schema.TransposeConvOptionsT(**_STRIDES)),
}
_OUTPUT_TYPES = {
    **dict.fromkeys(_COMPARING, "bool"),
    **dict.fromkeys(("ARG_MAX", "ARG_MIN"), "int32"),
    **dict.fromkeys(("CAST", "DEQUANTIZE"), "float32"),
    "QUANTIZE": "int8",
}
_FIXED_OUTPUTS = {
    ("SOFTMAX", "int8"): (1 / 256, -128),
    ("LOGISTIC", "int8"): (1 / 256, -128),
    ("LOG_SOFTMAX", "int8"): (1 / 16, 127),
    **{(name, "int8"): (1 / 128, 0) for name in ("TANH", "L2_NORMALIZATION")},
    **{(name, "int16"): (2**-15, 0) for name in ("SOFTMAX", "LOGISTIC", "TANH")},
}


def _activation(writer, shape, dtype, scale=1 / 32, zero_point=0):
    quantized = dtype in ("int8", "uint8", "int16")
    return writer.tensor(shape, dtype, [scale] * quantized, zero_point)


def one_operator(path, name, dtype):
    writer, (parts, shape, options) = GraphWriter(), RECIPES[name]
    inputs = [
        _activation(writer, SHAPE, dtype)
        if part == "x"
        else writer.constant(np.array(part, np.int32))
        for part in parts
    ]
    fixed = _FIXED_OUTPUTS.get((name, dtype), ())
    output = _activation(writer, shape, _OUTPUT_TYPES.get(name, dtype), *fixed)
    writer.operator(name, inputs, [output], options)
    writer.ports([node for node, part in zip(inputs, parts, strict=True) if part == "x"], [output])
    return writer.write(path)


def one_weighted(path, name, dtype, weights_dtype):
    writer, (shape, options) = GraphWriter(), WEIGHTED[name]
    x, y = _activation(writer, SHAPE, dtype), _activation(writer, SHAPE, dtype)
    weights = writer.constant(np.ones(shape, weights_dtype), [1 / 64] * ("int" in weights_dtype))
    bias_dtype = {"float32": "float32", "int16": "int64"}.get(dtype, "int32")
    bias = writer.constant(np.zeros(4, bias_dtype), [1 / 32 / 64] * ("int" in dtype))
    inputs = [x, weights, bias]
    if name == "TRANSPOSE_CONV":
        inputs = [writer.constant(np.array(SHAPE, np.int32)), weights, x, bias]
    writer.operator(name, inputs, [y], options)
    writer.ports([x], [y])
    return writer.write(path)


def wheel_runs(paths):
    """Whether each file loads and runs. Some abort the process, so each gets a child of its own."""
    done = subprocess.run(
        [sys.executable, "-c", _TRY_EACH, *paths], capture_output=True, check=True
    )
    return [line == b"0" for line in done.stdout.splitlines()]


_TRY_EACH = """
import os, resource, sys
import numpy as np
from tflite_micro import runtime

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
for path in sys.argv[1:]:
    if child := os.fork():
        print(os.waitpid(child, 0)[1], flush=True)
        continue
    try:
        interpreter = runtime.Interpreter.from_file(path, arena_size=2**22)
        if "DIV" in path or "MOD" in path or "SQRT" in path:  # which refuse a zero
            last = int("SQRT" not in path)
            port = interpreter.get_input_details(last)
            interpreter.set_input(np.ones(port["shape"], port["dtype"]), last)
        interpreter.invoke()
        os._exit(0)
    finally:
        os._exit(1)
"""
