"""Validation and the quality criteria catch what they are meant to."""

import os
import signal
from functools import partial

import numpy as np
import pytest
from opjoule.study.checks import Validation, validate_artifact

from opjoule.common.errors import OpjouleError
from opjoule.datasets.tasks import TASKS
from opjoule.graph.profile import profile_file
from opjoule.graph.tflite.builder import Network
from opjoule.records.freeze import Artifact
from opjoule.study.params import QualityCriteria
from opjoule.study.quality import judge
from opjoule.study.workers import attempt_jobs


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


@pytest.mark.parametrize(
    ("accuracies", "passed"),
    [
        ((0.9, 0.9, 0.85), [True, True, True]),
        ((0.9, 0.9, 0.84), [True, True, False]),
        ((0.6, 0.61, 0.61), [False, True, True]),
    ],
)
def test_the_floor_must_be_beaten_and_the_int8_loss_not_exceeded(accuracies, passed):
    stages = ("checkpoint", "fp32", "int8")
    scores = {stage: {"accuracy": value} for stage, value in zip(stages, accuracies, strict=True)}
    criteria = QualityCriteria(floors={"cifar10": 0.6}, max_int8_loss=0.05)
    assert [row["passed"] for row in judge(TASKS["cifar10"], scores, criteria)] == passed


def test_a_crash_names_its_job_and_spares_the_others():
    jobs = {
        "before": os.getpid,
        "crash": partial(signal.raise_signal, signal.SIGKILL),
        "after": os.getpid,
    }
    results, failures = attempt_jobs(jobs, workers=1, report=lambda _: None)
    assert results.keys() == {"before", "after"}
    assert failures == {"crash": "its process died (Killed)"}
