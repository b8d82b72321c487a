"""A trained Keras model to .tflite bytes, with the batch size fixed at 1."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from opjoule.common.errors import OpjouleError
from opjoule.datasets.tasks import Task
from opjoule.models.training.network import make_repeatable, require_task_shapes

# The operators, and the type of the input and output, of the precisions that need calibrating.
_INTEGER = {
    "int8": (tf.lite.OpsSet.TFLITE_BUILTINS_INT8, tf.int8),
    "int16": (tf.lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8, tf.int16),
}


def load_network(path: Path, task: Task, threads: int) -> keras.Model:
    """A .keras file that was trained elsewhere."""
    make_repeatable(threads, seed=0)
    try:
        network = keras.saving.load_model(path, compile=False)
        network.input_shape  # noqa: B018 - a subclassed model has none
    except Exception as error:
        raise OpjouleError(
            f"{path.name} cannot be loaded ({type(error).__name__}: {str(error)[:200]}). Save a "
            "functional or sequential model of standard layers with Keras 3, or give its .tflite."
        ) from error
    network = _at_task_shape(network, task)
    require_task_shapes(network, path.name, task, task.trained_output_shapes)
    return network


def _at_task_shape(network: keras.Model, task: Task) -> keras.Model:
    """Sizes that were left open are fixed, and a lone output comes out of its list or dict."""
    sizes, needed = network.inputs[0].shape[1:], task.input_shape
    if network.inputs[1:] or network.outputs[1:] or len(sizes) != len(needed):
        return network
    inputs = keras.Input([size or fixed for size, fixed in zip(sizes, needed, strict=True)])
    outputs = network(inputs)
    return keras.Model(inputs, keras.tree.flatten(outputs)[0])


def convert(
    network: keras.Model,
    calibration: np.ndarray,
    precisions: Sequence[str],
    per_channel_dense: bool = True,
) -> dict[str, bytes]:
    """The file at each precision. Those of INT8 and INT16 have integer inputs and outputs.

    The graph is traced once. That spares the export to disk that converting straight from Keras
    repeats for each precision, and leaves no variable in the file.
    """
    _unroll(network)
    forward = tf.function(lambda inputs: network(inputs, training=False), autograph=False)
    graph = forward.get_concrete_function(
        tf.TensorSpec((1, *network.input_shape[1:]), name="inputs")
    )
    return {
        precision: _converter(graph, precision, calibration, per_channel_dense).convert()
        for precision in precisions
    }


def _unroll(layer: keras.Layer) -> None:
    """Calibrating a recurrent layer's loop crashes the converter, and a loop hides its MACs."""
    if isinstance(layer, keras.layers.RNN):
        layer.unroll = True
    elif isinstance(layer, keras.layers.Bidirectional):
        layer.forward_layer.unroll = layer.backward_layer.unroll = True
    elif isinstance(layer, keras.Model):
        for inner in layer.layers:
            _unroll(inner)


def _converter(graph: Any, precision: str, calibration: np.ndarray, per_channel_dense: bool) -> Any:
    converter = tf.lite.TFLiteConverter.from_concrete_functions([graph])
    if precision != "fp32":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]  # by itself, this gives hybrid
    if precision == "fp16":
        converter.target_spec.supported_types = [tf.float16]
    if precision in _INTEGER:
        operators, ends = _INTEGER[precision]
        converter.representative_dataset = lambda: ([inputs[None]] for inputs in calibration)
        converter.target_spec.supported_ops = [operators]
        converter.inference_input_type = converter.inference_output_type = ends
    if not per_channel_dense:  # the converter has no other switch for it
        converter._experimental_disable_per_channel_quantization_for_dense_layers = True
    return converter
