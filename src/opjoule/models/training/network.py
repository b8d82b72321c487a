"""Building a recipe's Keras model from its family's code, the same on every run."""

import sys
import tempfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

import keras
import tensorflow as tf

from opjoule.common.errors import OpjouleError
from opjoule.datasets.tasks import TASKS, Task
from opjoule.models.training.recipe import FamilyCode, Recipe

_TOP_PACKAGE = "opjoule_study"  # holds a family's files, so that they can import relatively


def build_network(recipe: Recipe, task: Task | None = None) -> keras.Model:
    """`task` describes one that is not built in."""
    # From the name, so that a model does not depend on which others the corpus holds.
    make_repeatable(recipe.threads, zlib.crc32(f"{recipe.seed}/{recipe.name}".encode()))
    task, file = task or TASKS[recipe.task], recipe.code.file
    inputs = keras.Input(task.input_shape)
    try:
        with _running(recipe.code) as family:
            if recipe.parameters:
                outputs = family["build"](inputs, classes=task.classes, **recipe.parameters)
            else:
                outputs = family["build"](inputs, recipe.width, task.classes)
        network = keras.Model(inputs, outputs)
    except OpjouleError:
        raise
    except Exception as error:
        arguments = ["classes", *recipe.parameters] if recipe.parameters else ["width", "classes"]
        raise OpjouleError(
            f"{file} could not build {recipe.name} ({type(error).__name__}: {error}). It "
            f"must define `build(inputs, {', '.join(arguments)})` and return the output."
        ) from error
    require_task_shapes(network, file, task, [task.output_shape])
    return network


@contextmanager
def _running(code: FamilyCode) -> Iterator[dict[str, Any]]:
    """The family's globals. Its helpers are forgotten afterwards, as another's may share a name."""
    main, *_ = paths = [PurePosixPath(name) for name in code.sources]
    helpers = {_TOP_PACKAGE, *(part for path in paths for part in path.with_suffix("").parts)}
    search, loaded = sys.path[:], set(sys.modules)
    with tempfile.TemporaryDirectory() as scratch:
        top = Path(scratch, _TOP_PACKAGE)
        for name, source in code.sources.items():
            (top / name).parent.mkdir(parents=True, exist_ok=True)
            (top / name).write_bytes(source)
        sys.path[:0] = own = [scratch, *(str(top / folder) for folder in code.search)]
        package = ".".join([_TOP_PACKAGE, *main.parent.parts])
        family = {"__name__": main.stem, "__package__": package, "__file__": code.file}
        try:
            exec(compile(code.sources[str(main)], code.file, "exec"), family)
            yield family
            added = set(sys.path) - {*search, *own}
            _refuse_unhashed(code.file, sys.modules.keys() - loaded - helpers, added)
        finally:
            sys.path[:] = search
            for name in sys.modules.keys() - loaded:
                if name.partition(".")[0] in helpers:
                    del sys.modules[name]


def _refuse_unhashed(file: str, modules: Collection[str], folders: Collection[str]) -> None:
    """A module from a folder that the family added to sys.path is in no key."""
    for folder in folders:
        for module in modules:
            if Path(folder, f"{module}.py").is_file() or Path(folder, module).is_dir():
                del sys.modules[module]
                raise OpjouleError(
                    f"{file} imports {module} by changing sys.path, so an edit there would go "
                    f"unnoticed. Move {module} beside that file, or import it by its path from "
                    "the study's folder, as in `from lib.layers import block`."
                )


def require_task_shapes(
    network: keras.Model, file: str, task: Task, outputs: list[tuple[int, ...]]
) -> None:
    for verb, shape, allowed in (
        ("takes inputs", network.input_shape, [task.input_shape]),
        ("gives outputs", network.output_shape, outputs),
    ):
        if isinstance(shape, dict) or shape[1:] not in allowed:
            found = shape[1:] if isinstance(shape, tuple) else shape  # or it has several
            raise OpjouleError(
                f"{file} {verb} of shape {found}, and {task.name} needs {allowed[0]}. "
                "Correct the model, or its task."
            )


def make_repeatable(threads: int, seed: int) -> None:
    # TensorFlow takes thread counts once per process, and accepts the same counts again.
    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    for gpu in tf.config.list_physical_devices("GPU"):
        tf.config.experimental.set_memory_growth(gpu, True)  # so that workers can share it
    tf.config.experimental.enable_op_determinism()
    keras.backend.clear_session()  # restarts layer names, which end up in the .tflite file
    keras.utils.set_random_seed(seed)
