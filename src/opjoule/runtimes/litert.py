"""The work in a layer as LiteRT's vector kernels see it, in amounts that each get a fitted price.

A *term* is a kind of operator with a unit of work, such as ("depthwise", "macs").
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from opjoule.common.arrays import Floats
from opjoule.graph.steps import Step

# Vector kernels work on whole tiles of channels, so 17 channels may cost as much as 32. The tile
# belongs to the rig and is not known, so work is counted for each of these. 1 means no rounding.
TILES = (1, 4, 8, 16, 32)

ANY = "any"  # the kind of a price that all operators share
UNITS = ("operators", "weight bytes", "macs", "results", "elements", "taps", "positions", "reads")
UNITS_OF_ANY = UNITS[:2]  # these are never told apart by kind
INVOCATION = (ANY, "invocations")
FIXED = (INVOCATION, (ANY, "operators"))  # the terms that do not grow with a layer

SIZES = {"macs": "MACs", "output_bytes": "activation bytes", "parameter_bytes": "parameter bytes"}
NUMBERS = (
    *("macs", "positions", "channels", "depth", "taps", "groups"),
    *("input_elements", "output_elements", "output_bytes", "parameter_bytes"),
)
OPTIONAL_NUMBERS = {"repeats": 1, "unread_parameter_bytes": 0}

_INTEGER_DEPTH_TILE = 8  # integer dot-product instructions take several inputs at once
_DEPTHWISE_TAPS = np.array([4, 9, 25])  # the sizes that have kernels
_SHALLOW_DEPTH = 4  # as in a first layer, whose few input channels leave vector units idle

# Operators that share their prices. Any other is a kind of its own.
_KINDS = {
    "convolution": "CONV_2D STABLEHLO_CONVOLUTION",
    "depthwise": "DEPTHWISE_CONV_2D",
    "matrix product": "FULLY_CONNECTED BATCH_MATMUL STABLEHLO_DOT_GENERAL",
    "recurrent": "LSTM UNIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_LSTM",
    "binary": "ADD SUB MUL MINIMUM MAXIMUM SQUARED_DIFFERENCE",
    "clamp": "RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1",
    "curve": "LOGISTIC TANH",
    "reduction": "MEAN SUM",
    "copy": "PAD PADV2 CONCATENATION SPLIT SPLIT_V SLICE STRIDED_SLICE PACK UNPACK",
    "conversion": "QUANTIZE DEQUANTIZE CAST",
    "view": "RESHAPE SQUEEZE EXPAND_DIMS SHAPE VAR_HANDLE CALL_ONCE",
}
_KIND_OF = {name: kind for kind, names in _KINDS.items() for name in names.split()}
# These kinds only name or move data. They start no kernel on a pool of threads, which is most of
# what the price of an operator stands for, so they pay only for the values that they write.
MOVERS = (
    *("view", "copy", "READ_VARIABLE", "ASSIGN_VARIABLE", "TRANSPOSE", "GATHER", "GATHER_ND"),
    *("TILE", "BROADCAST_TO", "FILL", "ZEROS_LIKE", "REVERSE_V2", "MIRROR_PAD"),
    *("SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND", "SPACE_TO_DEPTH", "DEPTH_TO_SPACE"),
)

Term = tuple[str, str]


@dataclass(frozen=True)
class Work:
    """What each of some operators does."""

    kinds: list[str]
    amounts: Floats  # by tile, operator and unit
    sizes: Floats  # by operator and entry of SIZES

    @classmethod
    def of(cls, columns: Mapping[str, Any]) -> Self:
        """From the columns of an operators.csv."""
        numbers = {name: np.asarray(columns[name], float) for name in NUMBERS}
        for name, default in OPTIONAL_NUMBERS.items():
            given = np.asarray(columns.get(name, default), float)
            numbers[name] = np.where(np.isnan(given), default, given)
        shapes = (numbers[name].tolist() for name in NUMBERS[1:6])
        kinds = list(map(_kind, columns["operator"], *shapes))
        integer = np.array(["float" not in str(dtype) for dtype in columns["dtype"]], bool)
        # A look-up reads a few rows of its table, and the rest cost nothing.
        numbers["parameter_bytes"] = numbers["parameter_bytes"] - numbers["unread_parameter_bytes"]
        sizes = np.stack([numbers[name] for name in SIZES], axis=1)
        return cls(kinds, _amounts(np.array(kinds, str), integer, numbers), sizes)

    @classmethod
    def of_steps(cls, steps: Sequence[Step]) -> Self:
        columns = zip(*steps, strict=True) if steps else [()] * len(Step._fields)
        return cls.of(dict(zip(Step._fields, columns, strict=True)))

    def only(self, rows: Sequence[int]) -> "Work":
        return Work([self.kinds[row] for row in rows], self.amounts[:, rows], self.sizes[rows])

    @cached_property
    def total_sizes(self) -> Floats:
        return np.asarray(self.sizes.sum(axis=0))

    @cached_property
    def by_term(self) -> tuple[list[Term], Floats]:
        """The terms that these operators have, and their amounts by tile, operator and term."""
        kinds = np.array(self.kinds, str)
        terms = [(ANY, unit) for unit in UNITS_OF_ANY]
        for kind in sorted(set(self.kinds)):
            used = self.amounts[0, kinds == kind].any(axis=0)
            terms += [(kind, u) for i, u in enumerate(UNITS) if used[i] and u not in UNITS_OF_ANY]
        owners = np.array([kind for kind, _ in terms])
        own = (kinds[:, None] == owners) | (owners == ANY)
        return terms, self.amounts[:, :, [UNITS.index(unit) for _, unit in terms]] * own


def _kind(
    operator: str, positions: float, channels: float, depth: float, taps: float, groups: float
) -> str:
    """Runtimes pick kernels by shape as well as by operator, and so does this."""
    kind = _KIND_OF.get(operator, operator)
    if kind == "depthwise" and (taps > _DEPTHWISE_TAPS[-1] or channels > groups):
        return "grouped convolution"
    if kind == "convolution":
        if groups > 1:
            return "grouped convolution"
        if taps > 1:
            return "shallow convolution" if depth <= _SHALLOW_DEPTH else kind
        kind = "matrix product"
    return "vector product" if kind == "matrix product" and positions == 1 else kind


def _amounts(kind: Any, integer: Any, numbers: Mapping[str, Floats]) -> Floats:
    all_macs, positions, channels, depth, taps, groups, inputs, outputs, _, weight_bytes = (
        numbers[name] for name in NUMBERS
    )
    repeats = numbers["repeats"]
    depthwise, recurrent, multiplies = kind == "depthwise", kind == "recurrent", all_macs > 0
    pools = ~multiplies & (taps > 1)
    tile = np.array(TILES, float)[:, None]
    padded = (tile > 1) & multiplies & ~recurrent
    padded_results = positions * np.where(
        depthwise, _round_up(channels, tile), groups * _round_up(channels / groups, tile)
    )
    padded_macs = padded_results * np.where(
        depthwise,
        _DEPTHWISE_TAPS[np.searchsorted(_DEPTHWISE_TAPS[:-1], taps)],
        taps * np.where(integer, _round_up(depth, _INTEGER_DEPTH_TILE), depth),
    )
    # Each result is scaled, clamped and stored; a recurrent one also passes through its gates.
    results = np.where(padded, padded_results, np.where(recurrent, positions * channels, outputs))
    per_run = {
        "operators": ~np.isin(kind, MOVERS),
        "weight bytes": weight_bytes * multiplies,
        "macs": np.where(padded, padded_macs, all_macs / np.maximum(repeats, 1)),
        "results": results * multiplies,
        "elements": outputs * (~multiplies & (kind != "view")),
        "taps": results * taps * ((kind == "convolution") | (kind == "shallow convolution")),
        "positions": positions * (depthwise | pools),
        "reads": np.where(pools, outputs * taps, inputs * (kind == "reduction")),
    }
    amounts = np.empty((len(TILES), len(kind), len(UNITS)))
    for index, unit in enumerate(UNITS):
        amounts[:, :, index] = per_run[unit] * repeats
    return amounts


def _round_up(values: Floats, step: Floats | int) -> Floats:
    return np.ceil(values / step) * step
