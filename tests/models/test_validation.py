"""Validation catches what it is meant to."""

import numpy as np
import pytest

from opjoule.common.errors import OpjouleError
from opjoule.datasets.tasks import TASKS
from opjoule.graph.profile import profile_file
from opjoule.graph.tflite.builder import Network
from opjoule.models.validation import Validation, validate_artifact
from opjoule.records.freeze import Artifact


@pytest.fixture
def validate(tmp_path):
    def run(bank, precision="int8", built="int8", damage=lambda content: content):
        net = Network(built)
        path = net.write(tmp_path / "m.tflite", net.dense(net.input(1, 640), 640))
        path.write_bytes(damage(path.read_bytes()))
        np.save(tmp_path / "bank.npy", np.float32(bank))
        names = dict.fromkeys(("model", "family", "architecture"), "m")
        artifact = Artifact(
            **names, task="toycar", role="anchor", precision=precision, standin=True
        )
        return validate_artifact(
            artifact, TASKS["toycar"], path, tmp_path / "bank.npy", tmp_path / "out.npy"
        )

    return run


BANK = np.random.default_rng(0).normal(size=(5, 640))


def test_a_sound_artifact_passes_and_leaves_its_outputs(validate, tmp_path):
    assert validate(BANK) == Validation(invocations=5)
    assert np.load(tmp_path / "out.npy").shape == (5, 1, 640)


def test_complete_saturation_is_counted_by_example(validate):
    assert validate([*BANK, 1e6 * BANK[0]]).fault == "1 saturated"


def test_an_example_that_only_fills_the_range_is_not_saturated(validate, tmp_path):
    validate(BANK)
    (port,) = profile_file(tmp_path / "m.tflite").inputs
    black_and_white = (np.where(BANK > 0, 127, -128) - port.zero_point) * port.scale
    assert not validate(black_and_white).fault


def test_outputs_that_are_not_finite_are_counted(validate):
    assert validate([*BANK, 3e38 * np.sign(BANK[0])], "fp32", "fp32").fault == "1 non-finite"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"built": "fp32"}, "not one int8"),
        ({"damage": lambda content: content[:200]}, "cut off"),
        ({"bank": BANK * np.nan}, "not finite"),
    ],
)
def test_a_fault_before_the_first_invocation_is_named(validate, changes, message):
    with pytest.raises(OpjouleError, match=message):
        validate(**{"bank": BANK} | changes)
