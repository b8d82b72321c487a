"""`opjoule.profile`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from opjoule.api.inputs import AnyModel, model_file
from opjoule.common.notices import Notice
from opjoule.graph.profile import load_model

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Counts:
    """The work of one invocation. docs/profile.md defines each count in full."""

    format_version: int
    file: str
    precision: str  # of most of its arithmetic: fp32, int8, fp16, hybrid, uint8, int16...
    macs: int  # multiply-accumulates; a lower bound if there are `uncounted_ops`
    flops: int
    bops: int  # MACs × weight bits × activation bits
    parameters: int
    parameter_bytes: int
    input_bytes: int
    output_bytes: int
    file_bytes: int
    activation_bytes: int  # all that operators write
    intermediate_bytes: int  # the same, without the graph's outputs
    byte_access_proxy: int  # input + output + 2 × intermediate + parameter bytes
    arithmetic_intensity: float  # MACs for each of those bytes
    peak_live_bytes: int  # the most that the tensors alive at one time take
    uncounted_ops: list[str]  # the operators whose work the file does not show
    shapes_certain: bool  # false where the graph works out some sizes as it runs
    warnings: list[Notice]
    signature: str | None  # the one that was counted, if it has a name
    signatures: list[str]
    inputs: list[dict[str, Any]] = field(repr=False)  # the fields of graph.profile.Port
    outputs: list[dict[str, Any]] = field(repr=False)
    operators: list[dict[str, Any]] = field(repr=False)  # the fields of graph.steps.Step


def profile(
    model: AnyModel, *, signature: str | None = None, shapes: Sequence[Sequence[int]] = ()
) -> Counts:
    """Count one invocation of a .tflite file, its bytes, a C array's file or a Keras model.

    `signature` picks a subgraph other than the first. `shapes` gives each input's shape, in place
    of the stored one.
    """
    counted = load_model(model_file(model, signature, shapes)).profile
    totals: dict[str, Any] = counted.totals
    return Counts(
        format_version=FORMAT_VERSION,
        file=str(counted.path),
        precision=counted.precision,
        **totals,
        uncounted_ops=counted.uncounted_ops,
        shapes_certain=counted.shapes_certain,
        warnings=counted.caveats(),
        signature=counted.signature,
        signatures=counted.signatures,
        inputs=[port._asdict() for port in counted.inputs],
        outputs=[port._asdict() for port in counted.outputs],
        operators=counted.operator_rows(),
    )
