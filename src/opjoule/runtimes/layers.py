"""A layer as a microcontroller's kernel sees it: an operator with its types, shapes and options.

A graph's operator and a table's row both become a `Layer`, so one dispatch prices both.
"""

import re
from collections.abc import Mapping
from math import prod
from typing import Any, NamedTuple

from opjoule.graph.model import BITS, Operator, Shape, Tensor
from opjoule.graph.profile import LoadedModel
from opjoule.graph.tflite.reader import errors_naming
from opjoule.graph.windows import window_of

COLUMNS = ("step", "repeats", "operator", "inputs", "outputs", "options")
# Operator -> the input that holds its data, where that is not the first
_DATA_INPUT = {"SPLIT": 1, "TRANSPOSE_CONV": 2, "ASSIGN_VARIABLE": 1}
_WITH_WEIGHTS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
OUTSIDE = -1  # the source of a constant, or of an input of the model
REDUCTIONS = ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN")
# Their loops depend on the values of a constant: axes, paddings or strides.
_WITH_VALUES = (*REDUCTIONS, "PAD", "PADV2", "SPLIT", "STRIDED_SLICE", "TRANSPOSE")
_OPERAND = re.compile(r"(\w+)\[([\dx]*)\](c?)(?:=([-\d ]+))?")


class Operand(NamedTuple):
    """A tensor. As text it is `int8[1x32x32x3]`, with `c` for a constant or `=1 2` for values."""

    dtype: str
    shape: Shape
    constant: bool = False
    values: tuple[int, ...] = ()  # of a small integer constant, such as axes or paddings

    @property
    def elements(self) -> int:
        return prod(self.shape)

    @property
    def bytes(self) -> int:
        return (self.elements * BITS[self.dtype] + 7) // 8

    def shaped(self, shape: Shape) -> "Operand":
        return Operand(self.dtype, shape, self.constant, self.values)

    def __str__(self) -> str:
        mark = "=" + " ".join(map(str, self.values)) if self.values else "c" * self.constant
        return f"{self.dtype}[{'x'.join(map(str, self.shape))}]{mark}"

    @classmethod
    def parse(cls, text: str) -> "Operand":
        if not (match := _OPERAND.fullmatch(text)):
            raise ValueError(f"{text!r} is no tensor, such as int8[1x32x32x3]")
        dtype, shape, constant, values = match.groups("")
        return cls(dtype, _integers(shape), bool(constant or values), _integers(values))


class Layer(NamedTuple):
    """One operator at one set of shapes. The fields from `window` on are its options."""

    operator: str
    inputs: tuple[Operand | None, ...]  # None where an optional input is left out
    outputs: tuple[Operand, ...]
    step: int = 0  # as in the profile. In a loop whose shapes change, several layers share one
    repeats: int = 1
    window: Shape = (1, 1)  # height and width of a convolution's or a pool's window
    stride: Shape = (1, 1)
    dilation: Shape = (1, 1)
    axis: int = 0  # along which it joins or unpacks tensors
    adjoint_x: bool = False  # whether BATCH_MATMUL is given its first input transposed
    adjoint_y: bool = False
    per_channel: bool = False  # whether a dense layer has a scale for each output
    zero_offset: bool = False  # whether the input's zero point is 0
    aligned: bool = False  # whether the weights start at a multiple of 16 bytes in the file
    flips_sign: bool = False  # whether QUANTIZE only moves the zero point, between uint8 and int8
    custom: bool = False
    sources: tuple[int, ...] = ()  # for each input, the step that writes it. Only hints need them

    @property
    def data(self) -> Operand:
        """The input that holds its data or, where it has none, its output."""
        at = _DATA_INPUT.get(self.operator, 0)
        data = self.inputs[at] if at < len(self.inputs) else None
        if data and data.dtype != "resource":
            return data
        return self.outputs[0] if self.outputs else Operand("resource", ())

    @property
    def output(self) -> Operand:
        return self.outputs[0]

    @property
    def constant_bytes(self) -> int:
        return sum([operand.bytes for operand in self.inputs if operand and operand.constant])

    def operand(self, index: int) -> Operand:
        """An input that the operator cannot do without."""
        if (operand := self.inputs[index]) is None:
            raise IndexError(f"a {self.operator} lacks its input {index}")
        return operand

    def row(self) -> dict[str, Any]:
        """The cells of `COLUMNS`. Only options that differ from their defaults are written."""
        options = [
            f"{name}={'x'.join(map(str, value)) if isinstance(value, tuple) else int(value)}"
            for name, default in _OPTIONS.items()
            if (value := getattr(self, name)) != default
        ]
        return {
            "step": self.step,
            "repeats": self.repeats,
            "operator": self.operator,
            "inputs": ";".join(str(operand or "-") for operand in self.inputs),
            "outputs": ";".join(map(str, self.outputs)),
            "options": ";".join(options),
        }

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> "Layer":
        """The reverse of `row`, for a row of `csv.DictReader`. It may lack `step` and `repeats`."""
        options: dict[str, Any] = {}
        for name, _, value in (pair.partition("=") for pair in _items(row["options"])):
            kind = type(_OPTIONS[name])
            options[name] = _integers(value) if kind is tuple else kind(int(value))
        return cls(
            row["operator"],
            tuple(None if text == "-" else Operand.parse(text) for text in _items(row["inputs"])),
            tuple(map(Operand.parse, _items(row["outputs"]))),
            int(row.get("step", 0)),
            int(row.get("repeats", 1)),
            **options,
        )


_OPTIONS = {name: value for name, value in Layer._field_defaults.items() if name not in COLUMNS}


def layers_of(model: LoadedModel) -> list[Layer]:
    """The layers of one invocation, in the order of the profile's steps."""
    layers = []
    writers: dict[Tensor | None, int] = {}
    with errors_naming(model.profile.file.path):
        for step, operator in enumerate(model.operators):
            sources = tuple([writers.get(tensor, OUTSIDE) for tensor in operator.inputs])
            layers += [layer_of(run, step, repeats, sources) for run, repeats in operator.runs]
            writers.update(dict.fromkeys(operator.outputs, step))
    return layers


def layer_of(
    operator: Operator, step: int = 0, repeats: int = 1, sources: tuple[int, ...] = ()
) -> Layer:
    operand = _with_values if operator.name in _WITH_VALUES else _operand
    inputs = tuple([operand(tensor) if tensor else None for tensor in operator.inputs])
    outputs = tuple([_operand(tensor) for tensor in operator.outputs])
    options = {"custom": True} if operator.custom else _options(operator)
    return Layer(operator.name, inputs, outputs, step, repeats, sources=sources, **options)


def _operand(tensor: Tensor) -> Operand:
    return Operand(tensor.stored_as.dtype, tensor.shape, tensor.constant)


def _with_values(tensor: Tensor) -> Operand:
    if tensor.values is None or not tensor.constant or tensor.dtype not in ("int32", "int64"):
        return _operand(tensor)
    return Operand(tensor.dtype, tensor.shape, True, tuple(tensor.values.ravel().tolist()))


def _options(operator: Operator) -> dict[str, Any]:
    name, option = operator.name, operator.option
    options: dict[str, Any] = {}
    if len((window := window_of(operator)).kernel) == 2:
        options = {"window": window.kernel, "stride": window.stride, "dilation": window.dilation}
    if name in _WITH_WEIGHTS:
        data, weights = operator.operand(0), operator.operand(1)
        options["aligned"] = weights.file_offset % 16 == 0
        options["zero_offset"] = data.dtype == "int8" and not data.zero_point
        options["per_channel"] = name == "FULLY_CONNECTED" and len(weights.scales) > 1
    elif name == "BATCH_MATMUL":
        options = {"adjoint_x": option("AdjX", False), "adjoint_y": option("AdjY", False)}
    elif name == "QUANTIZE" and operator.outputs:
        source, result = operator.operand(0), operator.outputs[0]
        shifted = source.dtype != result.dtype and abs(source.zero_point - result.zero_point) == 128
        options = {"flips_sign": shifted and source.scale == result.scale}
    elif name in ("CONCATENATION", "PACK", "UNPACK"):
        options = {"axis": option("Axis", 0)}
    return options


def _items(text: str) -> list[str]:
    return text.split(";") if text else []


def _integers(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.replace("x", " ").split()))
