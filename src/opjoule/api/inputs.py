"""Turns whatever a user passes as a model into a `ModelFile`."""

import os
import sys
from collections.abc import Iterable, Sequence
from operator import index
from typing import Any

from opjoule.common.errors import OpjouleError
from opjoule.graph.file import ModelFile

# The path of a .tflite file or of a C array, a .tflite file's content, or a Keras model
AnyModel = Any
_PATH_OR_CONTENT = (str, os.PathLike, bytes, bytearray, memoryview)


def model_file(
    model: AnyModel, signature: str | None = None, shapes: Sequence[Sequence[int]] = ()
) -> ModelFile:
    """The model as a value. A Keras model is converted to INT8, for its cost alone."""
    sizes = _checked_shapes(shapes)
    if isinstance(model, ModelFile):
        return model
    if isinstance(model, _PATH_OR_CONTENT):
        return ModelFile.of(model, signature, sizes)
    if _is_keras(model):
        from opjoule.models.untrained import int8_content  # which imports TensorFlow

        return ModelFile(int8_content(model, sizes), label=model.name)
    raise OpjouleError(
        "A model is a path, the bytes of a .tflite file or a Keras model, "
        f"not {type(model).__name__}."
    )


def each_model(models: AnyModel | Iterable[AnyModel]) -> list[AnyModel]:
    """One model or any number of them, as a list."""
    single = isinstance(models, (*_PATH_OR_CONTENT, ModelFile)) or _is_keras(models)
    return [models] if single or not isinstance(models, Iterable) else list(models)


def _is_keras(model: object) -> bool:
    keras = sys.modules.get("keras")  # whoever holds such a model has imported it
    return keras is not None and isinstance(model, keras.Model)


def _checked_shapes(shapes: Sequence[Sequence[int]]) -> list[tuple[int, ...]]:
    advice = "Give a list of sizes above zero for each input, as in shapes=[(1, 96, 96, 3)]"
    try:
        sizes = [tuple(map(index, shape)) for shape in shapes]
    except TypeError:
        raise OpjouleError(f"{advice}, not {shapes!r}.") from None
    if any(size < 1 for shape in sizes for size in shape):
        raise OpjouleError(f"{advice}, not {shapes!r}.")
    return sizes
