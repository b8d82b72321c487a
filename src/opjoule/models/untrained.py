"""Converts a user's Keras model to INT8 for its cost alone, with no data and no training.

Cost follows from layers and shapes, so random inputs may set the scales. The file's outputs mean
nothing, and it is never saved.
"""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import prod
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from opjoule.common.errors import OpjouleError
from opjoule.common.manual import page
from opjoule.common.stderr import stderr_hidden

_EXAMPLES = 4
_KERNEL_GAIN = 1.5  # between what keeps a signal's variance through a linear layer and a ReLU
_BIAS_SPREAD = 0.1


def int8_content(model: keras.Model, shapes: Sequence[Sequence[int]] = ()) -> bytes:
    """The .tflite file, at `shapes` or else a batch of 1. The model is left as it was."""
    if (backend := keras.backend.backend()) != "tensorflow":
        raise OpjouleError(
            f"Keras is running on {backend}, and the converter needs TensorFlow. "
            "Set KERAS_BACKEND=tensorflow before Keras is imported, or pass a .tflite file."
        )
    rng = np.random.default_rng(0)
    specs = _input_specs(model, shapes)
    values = _lively_weights(model, rng)
    trainable, others = (
        [values[id(variable)] for variable in variables]
        for variables in (model.trainable_variables, model.non_trainable_variables)
    )

    def infer(*inputs: Any) -> Any:
        structure = getattr(model, "input", inputs if inputs[1:] else inputs[0])
        given = keras.tree.pack_sequence_as(structure, inputs)
        return model.stateless_call(trainable, others, given, training=False)[0]

    try:
        with _unrolled(model):
            function = tf.function(infer, autograph=False).get_concrete_function(*specs)
        if any("While" in operation.type for operation in function.graph.get_operations()):
            raise ValueError("it holds a loop, on which the converter's calibration can crash")
        return _converted(function, specs, rng)
    except Exception as error:  # the converter's own error class is not public
        cause = next(filter(None, map(str.strip, str(error).splitlines())), type(error).__name__)
        raise OpjouleError(
            f"The Keras model {model.name} does not convert to INT8 ({cause[:300]}). "
            f"Convert it yourself and pass the file: see {page('convert', 'keras')}."
        ) from error


def _converted(function: Any, specs: Sequence[tf.TensorSpec], rng: np.random.Generator) -> bytes:
    examples = [
        [rng.random(spec.shape).astype(spec.dtype.name) for spec in specs] for _ in range(_EXAMPLES)
    ]
    with stderr_hidden(), warnings.catch_warnings(action="ignore"):
        converter = tf.lite.TFLiteConverter.from_concrete_functions([function])
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: examples
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        converter.inference_input_type = converter.inference_output_type = tf.int8
        return bytes(converter.convert())


def _input_specs(model: keras.Model, shapes: Sequence[Sequence[int]]) -> list[tf.TensorSpec]:
    ports = getattr(model, "inputs", None) or []  # a subclassed model has none
    sizes = shapes or [(port.shape[0] or 1, *port.shape[1:]) for port in ports]
    if not model.built:
        raise OpjouleError(
            f"The Keras model {model.name} has no weights yet. "
            "Begin it with keras.Input, or call it once."
        )
    if not sizes or any(None in shape for shape in sizes) or len(ports) not in (0, len(sizes)):
        raise OpjouleError(
            f"The Keras model {model.name} needs the whole shape of each input. Give them with "
            "shapes=, which is --shape on the command line, as in shapes=[(1, 96, 96, 3)]."
        )
    dtypes = [port.dtype for port in ports] or ["float32"] * len(sizes)
    return list(map(tf.TensorSpec, sizes, dtypes))


def _lively_weights(model: keras.Model, rng: np.random.Generator) -> dict[int, Any]:
    """Each variable's values by its id, made like trained ones if the model is untrained.

    Keras's initial weights let a signal fade until TFLite Micro cannot scale the last softmax, and
    the converter drops a bias of zeros, which a trained model would have to add.
    """
    values = {id(variable): variable.numpy() for variable in model.variables}
    weights = [weight for weight in model.weights if "float" in weight.dtype]
    if not all(np.isin(values[id(each)], (0, 1)).all() for each in weights if each.ndim == 1):
        return values
    depthwise = (keras.layers.DepthwiseConv1D, keras.layers.DepthwiseConv2D)
    names = {layer.kernel.path for layer in _layers(model) if isinstance(layer, depthwise)}
    for weight in weights:
        if weight.ndim > 1:
            by_channel = weight.path in names or weight.name == "depthwise_kernel"
            spread = (_KERNEL_GAIN / prod(weight.shape[: -2 if by_channel else -1])) ** 0.5
        elif values[id(weight)].any():
            continue
        else:
            spread = _BIAS_SPREAD
        values[id(weight)] = rng.normal(0, spread, weight.shape).astype(weight.dtype)
    return values


@contextmanager
def _unrolled(model: keras.Model) -> Iterator[None]:
    """Write out recurrent layers step by step, since calibrating a loop can end the process."""
    rolled = [each for each in _layers(model) if getattr(each, "unroll", None) is False]
    for layer in rolled:
        layer.unroll = True
    try:
        yield
    finally:
        for layer in rolled:
            layer.unroll = False


def _layers(outer: keras.Layer) -> list[keras.Layer]:
    """It and the layers inside it, as far as models and Keras's wrappers show them."""
    wrapped = (getattr(outer, name, None) for name in ("layer", "forward_layer", "backward_layer"))
    inside = [*getattr(outer, "layers", ()), *(each for each in wrapped if each is not None)]
    return [outer, *(inner for layer in inside for inner in _layers(layer))]
