"""What the tflite-micro wheel makes of a graph, beside LiteRT's reference kernels.

Either may abort, so each run has a child process of its own.
"""

import os
import pickle
import resource
import signal
import subprocess
import sys
from contextlib import suppress
from functools import partial

import numpy as np

# Beyond rounding. Both libraries approximate INT16's curves, each with tables of its own.
TOLERANCES = {"int8": 2, "uint8": 2, "int16": 128}
FLOAT_TOLERANCE = 1e-4


def verdicts(graphs):
    """For each (content, examples): right, wrong, refused, or ran if LiteRT has no answer."""
    done = subprocess.run(
        [sys.executable, __file__], input=pickle.dumps(graphs), stdout=subprocess.PIPE, check=True
    )
    return done.stdout.decode().split()


def _micro(content, examples):
    interpreter, count = (
        runtime.Interpreter.from_bytes(content, arena_size=2**22),
        _outputs(content),
    )
    for inputs in zip(*examples, strict=True):
        for index, values in enumerate(inputs):
            shape = interpreter.get_input_details(index)["shape"]
            interpreter.set_input(np.reshape(values, shape), index)
        interpreter.invoke()
        yield from map(interpreter.get_output, range(count))


def _outputs(content):
    return schema.Model.GetRootAs(content).Subgraphs(0).OutputsLength()


def _reference_interpreter(content):
    """A few operators have only their usual kernel, and the reference SUM does not rescale."""
    start, kinds = partial(litert.Interpreter, model_content=content), litert.OpResolverType
    codes = schema.ModelT.InitFromPackedBuf(content, 0).operatorCodes
    if all(code.builtinCode != schema.BuiltinOperator.SUM for code in codes):
        with suppress(ValueError, RuntimeError):
            interpreter = start(experimental_op_resolver_type=kinds.BUILTIN_REF)
            interpreter.allocate_tensors()
            return interpreter
    return start(experimental_op_resolver_type=kinds.BUILTIN_WITHOUT_DEFAULT_DELEGATES)


def _reference(content, examples):
    interpreter = _reference_interpreter(content)
    interpreter.allocate_tensors()
    for inputs in zip(*examples, strict=True):
        for port, values in zip(interpreter.get_input_details(), inputs, strict=True):
            interpreter.set_tensor(port["index"], values)
        interpreter.invoke()
        yield from (interpreter.get_tensor(p["index"]) for p in interpreter.get_output_details())


def _in_a_child(run, graph):
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            signal.alarm(60)
            for stream in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
            with os.fdopen(writing, "wb") as pipe:
                pipe.write(pickle.dumps(list(run(*graph))))
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        answer = pipe.read()
    os.waitpid(child, 0)
    return pickle.loads(answer) if answer else None


def agree(found, expected):
    if found.size != expected.size:
        return False
    tolerance = FLOAT_TOLERANCE * (found.dtype.kind == "f")
    steps = TOLERANCES.get(found.dtype.name, tolerance)
    values = (each.ravel().astype(float) for each in (found, expected))
    return np.allclose(*values, tolerance, steps, equal_nan=True)


def _verdict(graph):
    if (found := _in_a_child(_micro, graph)) is None:
        return "refused"
    if (expected := _in_a_child(_reference, graph)) is None:
        return "ran"
    return "right" if all(map(agree, found, expected)) else "wrong"


if __name__ == "__main__":
    from ai_edge_litert import interpreter as litert
    from ai_edge_litert import schema_py_generated as schema
    from tflite_micro import runtime

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for each in pickle.load(sys.stdin.buffer):
        print(_verdict(each), flush=True)
