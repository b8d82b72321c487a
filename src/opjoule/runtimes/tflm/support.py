"""The operators and types that TFLite Micro's reference kernels accept.

The tests hold these tables to the tflite-micro wheel. A graph that passes may still be refused for
something finer, such as a tensor's rank or scale.
"""

from collections.abc import Collection, Iterator

from opjoule.graph.model import Graph, Operator

# The types of an operator's data -> the operators that take just those. "" stands for any type.
_KERNELS = {
    "float32": "CEIL COS EXP FLOOR FLOOR_DIV FLOOR_MOD L2_POOL_2D LOG NEG ROUND SIN SQRT SQUARE",
    "float32 int8": "ARG_MAX ARG_MIN BATCH_TO_SPACE_ND DEPTH_TO_SPACE ELU GATHER HARD_SWISH "
    "L2_NORMALIZATION LOG_SOFTMAX MIRROR_PAD PRELU REDUCE_MAX REDUCE_MIN RESIZE_BILINEAR "
    "SPACE_TO_BATCH_ND SPACE_TO_DEPTH",
    "float32 int8 int16": "ABS AVERAGE_POOL_2D BATCH_MATMUL CONV_2D DEPTHWISE_CONV_2D EXPAND_DIMS "
    "FULLY_CONNECTED LEAKY_RELU LOGISTIC MAX_POOL_2D MEAN RELU RELU6 RESIZE_NEAREST_NEIGHBOR "
    "RSQRT SOFTMAX SUM TANH TRANSPOSE TRANSPOSE_CONV UNIDIRECTIONAL_SEQUENCE_LSTM",
    "float32 int8 int32": "DIV",
    "float32 int8 int16 int32": "ADD MUL PAD PADV2 SPLIT SPLIT_V SQUARED_DIFFERENCE SUB UNPACK",
    "float32 int8 int32 int64": "GREATER_EQUAL LESS LESS_EQUAL ZEROS_LIKE",
    "float32 int8 int16 int32 int64": "GREATER MAXIMUM MINIMUM PACK",
    "float32 int8 int16 int32 bool": "SLICE STRIDED_SLICE",
    "float32 int8 int16 int32 uint32 bool": "CAST",
    "float32 int8 int32 int64 bool": "EQUAL NOT_EQUAL",
    "float32 int8 int16 int32 int64 bool": "CONCATENATION",
    "float32 int8 uint8 int16 int32": "QUANTIZE",
    "int8 uint8 int16": "DEQUANTIZE",
    "bool": "LOGICAL_NOT",
    "": "ADD_N ASSIGN_VARIABLE BROADCAST_ARGS BROADCAST_TO CALL_ONCE CUMSUM DYNAMIC_UPDATE_SLICE "
    "EMBEDDING_LOOKUP FILL GATHER_ND IF LOGICAL_AND LOGICAL_OR READ_VARIABLE REDUCE_ALL RESHAPE "
    "REVERSE_V2 SELECT_V2 SHAPE SQUEEZE SVDF VAR_HANDLE WHILE "
    # Custom operators that come with it.
    "CIRCULAR_BUFFER TFLM_DECODE TFLite_Detection_PostProcess SignalDelay SignalEnergy "
    "SignalFftAutoScale SignalFilterBank SignalFilterBankLog SignalFilterBankSpectralSubtraction "
    "SignalFilterBankSquareRoot SignalFramer SignalIrfft SignalOverlapAdd SignalPCAN SignalRfft "
    "SignalStacker SignalWindow",
}
_TYPES = {name: types.split() for types, names in _KERNELS.items() for name in names.split()}
_DATA_INPUT = {"SPLIT": 1, "TRANSPOSE_CONV": 2}  # where it is not the first
_WEIGHTED = (
    *("BATCH_MATMUL", "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "SVDF", "TRANSPOSE_CONV"),
    "UNIDIRECTIONAL_SEQUENCE_LSTM",
)
_WEIGHTS_FOR = {"float32": ("float32",), "int8": ("int8", "int4"), "int16": ("int8",)}
_WIDE_WEIGHTS = ("BATCH_MATMUL", "TRANSPOSE_CONV")  # these also take int16 by int16
# Operator -> the inputs that give sizes or axes, and must be known on loading.
_CONSTANT_INPUTS = {
    **dict.fromkeys(("BROADCAST_TO", "EXPAND_DIMS", "PAD", "PADV2", "TRANSPOSE"), (1,)),
    **dict.fromkeys(("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"), (1,)),
    **dict.fromkeys(("FILL", "SPLIT"), (0,)),
    "SPLIT_V": (2,),
    "STRIDED_SLICE": (1, 2, 3),
}
_CONVERT = " Convert the model to full INT8, with a representative data set, or to plain FP32."


def refusal_reasons(model: Graph, built_in: Collection[str] | None = None) -> list[str]:
    """For a model with its stored shapes. `built_in` names a firmware's operators."""
    operators = [operator for graph in model.subgraphs.values() for operator in graph.operators]
    names = {operator.name for operator in operators}
    reasons = []
    if unknown := names - _TYPES.keys():
        reasons.append(f"TFLite Micro has no kernel for {', '.join(sorted(unknown))}.")
    if built_in is not None and (left_out := names - unknown - set(built_in)):
        reasons.append(
            f"The firmware lacks {', '.join(sorted(left_out))}, which a line in "
            "firmware/runner/operators.h can add."
        )
    first_of_kind: dict[str, str] = {}
    for operator in operators:
        if operator.name not in unknown and not operator.custom:
            for kind, reason in _reasons(operator):
                first_of_kind.setdefault(kind, reason)
    return [*reasons, *first_of_kind.values()]


def _reasons(operator: Operator) -> Iterator[tuple[str, str]]:
    """Each with its kind, as one cause tends to repeat in every layer."""
    name, types = operator.name, _TYPES[operator.name]
    data = operator.operand(_DATA_INPUT.get(name, 0)).dtype if types or name in _WEIGHTED else ""
    if types and data not in types:
        advice = _CONVERT * (data in ("uint8", "float16"))
        yield data, f"TFLite Micro's {name} does not take {data}, only {', '.join(types)}.{advice}"
    elif name in _WEIGHTED:
        weights = operator.operand(2 if "LSTM" in name else 1).dtype
        wide = name in _WIDE_WEIGHTS and data == weights
        if weights not in _WEIGHTS_FOR.get(data, ()) and not wide:
            layer = f"a {name} with {weights} weights on {data} data"
            yield "hybrid", f"TFLite Micro runs no hybrid layers, such as {layer}.{_CONVERT}"
    computed = any(operator.operand(at).buffer is None for at in _CONSTANT_INPUTS.get(name, ()))
    if computed or (name == "RESHAPE" and _changes_size(operator)):
        advice = "Convert the model with a fixed input shape and a batch of 1."
        yield "shapes", f"TFLite Micro's {name} needs its sizes and axes in the file. {advice}"


def _changes_size(reshape: Operator) -> bool:
    """As it seems to where a dynamic batch is folded into another axis. A stored -1 stretches."""
    return any(
        output.elements not in (0, reshape.operand(0).elements)
        and -1 not in map(output.table.Shape, range(len(output.shape)))
        for output in reshape.outputs
    )
