"""Seeded random graphs whose file states no size at all behind its input."""

import random
from math import prod

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from opjoule.graph.tflite.writer import GraphWriter, Node


def run_in_litert(content, inputs=()):
    interpreter = Interpreter(
        model_content=content,
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    )
    ports = interpreter.get_input_details()
    for port, value in zip(ports, inputs, strict=False):
        interpreter.resize_tensor_input(port["index"], value.shape)
    interpreter.allocate_tensors()
    for index, port in enumerate(ports):
        value = inputs[index] if len(inputs) else np.ones(port["shape"], port["dtype"])
        interpreter.set_tensor(port["index"], value)
    interpreter.invoke()
    return interpreter


def outputs_of(interpreter):
    return [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]


class OpenGraph:
    """Adds operators whose outputs are open on every axis."""

    def __init__(self):
        self.writer = GraphWriter()

    def ints(self, values):
        return self.writer.constant(np.array(values, np.int32))

    def ones(self, *shape):
        return self.writer.constant(np.ones(shape, np.float32))

    def open(self, rank, dtype="float32"):
        return self.writer.tensor((-1,) * rank, dtype, hasRank=True)

    def add(self, name, inputs, rank, options=None, dtype="float32"):
        output = self.open(rank, dtype)
        self.writer.operator(name, inputs, [output], options)
        return output

    def size(self, x, axis):
        """As a scalar that the graph works out."""
        shape = self.add("SHAPE", [x], 1, schema.ShapeOptionsT(schema.TensorType.INT32), "int32")
        span = [self.ints([axis]), self.ints([axis + 1]), self.ints([1])]
        options = schema.StridedSliceOptionsT(shrinkAxisMask=1)
        return self.add("STRIDED_SLICE", [shape, *span], 0, options, "int32")


class RandomGraph(OpenGraph):
    """Each move asks LiteRT for the shape so far, so that the next one fits."""

    def __init__(self, seed, moves=6):
        super().__init__()
        self.random = pick = random.Random(seed)
        self.macs = 0
        x = first = self.writer.tensor(
            (-1, *(pick.randint(2, 6) for _ in range(pick.randint(1, 3))))
        )
        kinds = [getattr(self, name) for name in dir(self) if name.startswith("move_")]
        for _ in range(moves):
            x = pick.choice(kinds)(x, list(x.shape), pick.randrange(len(x.shape))) or x
            self.writer.ports([first], [x])
            x = Node(x.position, outputs_of(run_in_litert(self.writer.content()))[0].shape)
        self.macs += prod(x.shape) * 3
        self.writer.ports([first], [self.add("FULLY_CONNECTED", [x, self.ones(3, x.shape[-1])], 2)])

    def move_join(self, x, shape, axis):
        options = schema.ConcatenationOptionsT(axis - self.random.choice([0, len(shape)]))
        return self.add("CONCATENATION", [x] * self.random.randint(2, 3), len(shape), options)

    def move_pack(self, x, shape, axis):
        if len(shape) < 4:
            return self.add("PACK", [x, x], len(shape) + 1, schema.PackOptionsT(2, -1 - axis))
        return None

    def move_split(self, x, shape, axis):
        if shape[axis] > 1:
            parts = [self.open(len(shape)) for _ in range(2)]
            if shape[axis] % 2:
                inputs = [
                    x,
                    self.ints([-1, self.random.randrange(1, shape[axis])]),
                    self.ints(axis),
                ]
                self.writer.operator("SPLIT_V", inputs, parts, schema.SplitVOptionsT(2))
            else:
                self.writer.operator("SPLIT", [self.ints(axis), x], parts, schema.SplitOptionsT(2))
            return self.random.choice(parts)
        return None

    def move_unpack(self, x, shape, axis):
        if len(shape) > 1 and shape[axis] < 9:
            parts = [self.open(len(shape) - 1) for _ in range(shape[axis])]
            self.writer.operator("UNPACK", [x], parts, schema.UnpackOptionsT(len(parts), axis))
            return parts[-1]
        return None

    def move_slice(self, x, shape, axis):
        starts = [self.random.randrange(size) for size in shape]
        sizes = [
            self.random.choice([-1, size - at]) for size, at in zip(shape, starts, strict=True)
        ]
        sizes[axis] = self.random.randint(1, shape[axis] - starts[axis])
        return self.add("SLICE", [x, self.ints(starts), self.ints(sizes)], len(shape))

    def move_stride(self, x, shape, axis):
        pick = self.random
        strides = [pick.choice([1, 2, 3, -1, -2]) for _ in shape]
        shrink = len(shape) > 1 and pick.random() < 0.3
        strides[axis] = 1 if shrink else strides[axis]
        starts = [pick.randrange(-size, size) for size in shape]
        ends = [99 if stride > 0 else -99 for stride in strides]
        masks = [pick.randrange(2 ** len(shape)) for _ in range(2)]
        options = schema.StridedSliceOptionsT(*masks, shrinkAxisMask=shrink << axis)
        inputs = [x, *map(self.ints, (starts, ends, strides))]
        return self.add("STRIDED_SLICE", inputs, len(shape) - shrink, options)

    def move_pad(self, x, shape, axis):
        margins = [[self.random.randint(0, 2) for _ in range(2)] for _ in shape]
        return self.add("PAD", [x, self.ints(margins)], len(shape))

    def move_fold(self, x, shape, axis):
        return self.add("RESHAPE", [x, self.ints([-1, *shape[axis + 1 :]])], len(shape) - axis)

    def move_fold_by_computed_size(self, x, shape, axis):
        sizes = [self.size(x, axis), self.size(x, 0)][: 1 + (axis > 0)]
        if len(sizes) > 1:
            sizes = [self.add("MUL", sizes, 0, schema.MulOptionsT(), "int32")]
        wanted = self.add("PACK", [*sizes, self.ints(-1)], 1, schema.PackOptionsT(2, 0), "int32")
        return self.add("RESHAPE", [x, wanted], 2)

    def move_transpose(self, x, shape, axis):
        order = self.random.sample(range(len(shape)), len(shape))
        return self.add("TRANSPOSE", [x, self.ints(order)], len(shape))

    def move_expand(self, x, shape, axis):
        if len(shape) < 4:
            return self.add("EXPAND_DIMS", [x, self.ints(-1 - axis)], len(shape) + 1)
        return None

    def move_reduce(self, x, shape, axis):
        keep = len(shape) == 1 or self.random.random() < 0.5
        options = schema.ReducerOptionsT(keep)
        return self.add("MEAN", [x, self.ints([axis - len(shape)])], len(shape) - 1 + keep, options)

    def move_tile(self, x, shape, axis):
        times = [1 + (at == axis) for at in range(len(shape))]
        return self.add("TILE", [x, self.ints(times)], len(shape))

    def move_gather(self, x, shape, axis):
        return self.add("GATHER", [x, self.ints([0] * 3)], len(shape), schema.GatherOptionsT(axis))

    def move_broadcast(self, x, shape, axis):
        other = self.ones(*(3 if size == 1 else 1 for size in shape))
        return self.add("ADD", [x, other], len(shape), schema.AddOptionsT())

    def move_convolve(self, x, shape, axis):
        if len(shape) == 4:
            pick = self.random
            dilations = [pick.randint(1, 2) for _ in range(2)]
            valid = min(shape[1:3]) > 4 and pick.random() < 0.7
            options = schema.Conv2DOptionsT(valid, pick.randint(1, 3), 2, 0, *dilations)
            y = self.add("CONV_2D", [x, self.ones(2, 3, 2, shape[3]), self.ones(2)], 4, options)
            self.writer.subgraph.outputs = [y.position]
            self.writer.subgraph.inputs = [0]
            self.macs += outputs_of(run_in_litert(self.writer.content()))[0].size * 6 * shape[3]
            return y
        return None


def recurrent_network(steps, stride=1, growing=False, units=4):
    """A loop over (1, steps, 3), as Keras writes one. Its second output counts the passes.

    With `growing`, each pass appends to a memory and weighs all of that, as a decoder does.
    """
    graph = OpenGraph()
    writer, add = graph.writer, graph.add

    def variables():
        return [*(graph.open(0, "int32") for _ in range(3)), graph.open(2), graph.open(3)]

    x, results = writer.tensor((1, steps, 3)), variables()
    first = [graph.ints(0), graph.ints(0), graph.size(x, 1), graph.ones(1, units), x]
    writer.operator("WHILE", first, results, schema.WhileOptionsT(1, 2))
    y = add("FULLY_CONNECTED", [results[3], graph.ones(2, units)], 2)
    writer.ports([x], [y, results[0]])

    writer.begin_subgraph()
    given = variables()
    writer.ports(given, [add("LESS", given[1:3], 0, dtype="bool")])

    writer.begin_subgraph()
    passes, position, end, state, sequence = given = variables()
    row = add("GATHER", [sequence, position], 2, schema.GatherOptionsT(1))
    weighed = add("FULLY_CONNECTED", [row, graph.ones(units, 3)], 2)
    kept = add("FULLY_CONNECTED", [state, graph.ones(units, units)], 2)
    join = ("CONCATENATION", schema.ConcatenationOptionsT()) if growing else ("ADD", None)
    state = add(join[0], [kept, weighed], 2, join[1])
    counters = [
        add("ADD", [counter, graph.ints(by)], 0, schema.AddOptionsT(), "int32")
        for counter, by in ((passes, 1), (position, stride))
    ]
    writer.ports(given, [*counters, end, state, sequence])
    return writer
