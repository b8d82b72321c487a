"""A trained Keras file through the real converter, at every precision."""

import keras
import numpy as np
import pytest

from opjoule.common.errors import OpjouleError
from opjoule.common.files import read_json, write_json
from opjoule.datasets.banks import write_bank
from opjoule.datasets.splits import Examples, load_split, write_split
from opjoule.graph.profile import profile_file
from opjoule.models.export import SCORES, Export
from opjoule.models.training.network import build_network
from opjoule.models.validation import Validation, require_shapes, validate_artifact
from opjoule.records.freeze import Artifact

pytestmark = pytest.mark.slow

EXTRAS = ["fp16", "hybrid", "int16"]


@pytest.fixture(autouse=True)
def _threads_are_set_first(recipe):
    """TensorFlow takes its thread counts only before its first operation."""
    build_network(recipe())


def nearest_mean(splits):
    """A classifier of pixels from 0 to 1 that needs no training."""
    fit = load_split(splits, "fit", "unit")
    rows = fit.inputs(slice(None)).reshape(len(fit), -1)
    means = np.stack([rows[fit.labels == label].mean(axis=0) for label in range(10)])
    layers = [keras.Input((32, 32, 3)), keras.layers.Flatten(), keras.layers.Dense(10)]
    network = keras.Sequential(layers)
    network.set_weights([means.T, -np.square(means).sum(axis=1) / 2])
    return network


def test_extra_precisions_are_what_they_say_and_leave_the_others_alone(splits, tmp_path):
    nearest_mean(splits).save(file := tmp_path / "mine.keras")
    Export(splits, tmp_path, scaling="unit").keras(file, seed=1, threads=1)
    before = (tmp_path / "int8.tflite").stat()
    Export(splits, tmp_path, ["fp32", "int8", *EXTRAS], scaling="unit").keras(file, 1, 1)
    assert (tmp_path / "int8.tflite").stat().st_ino == before.st_ino

    scores = read_json(tmp_path / SCORES)["scores"]
    assert scores.keys() == {"checkpoint", "fp32", "int8", *EXTRAS}
    assert all(score["accuracy"] > 0.9 for score in scores.values()), scores
    contents = {path: path.stat().st_ino for path in tmp_path.glob("*.tflite")}
    Export(splits, tmp_path, scaling="raw", scoring_key="another").keras(file, 1, 1)
    assert read_json(tmp_path / SCORES)["scores"]["int8"] != scores["int8"]
    assert contents == {path: path.stat().st_ino for path in tmp_path.glob("*.tflite")}

    write_bank("cifar10", splits, 1, bank := tmp_path / "bank.npy", "unit")
    names = dict.fromkeys(("model", "family", "architecture", "task"), "mine")
    for precision in EXTRAS:
        path, task = tmp_path / f"{precision}.tflite", load_split(splits, "fit").definition
        assert profile_file(path).precision == precision
        artifact = Artifact(**names, role="anchor", precision=precision, standin=True)
        result = validate_artifact(artifact, task, path, bank, tmp_path / "outputs.npy")
        assert result == Validation(invocations=120)


@pytest.mark.parametrize("ending", ["sigmoid", None])
def test_a_recurrent_network_of_any_length_with_one_named_score(tmp_path, ending):
    labels = np.arange(40) % 2
    values = np.random.default_rng(0).uniform(0.2, 2, (40, 3, 1)) * (2 * labels - 1)[:, None, None]
    examples = Examples(values, ["a"] * 40, ["a"] * 40, labels.tolist(), class_names=["no", "yes"])
    for split in ("fit", "test"):
        write_split(tmp_path, split, "mine", examples)
    write_json(tmp_path / "normalisation.json", {"mean": [0], "std": [1]})
    inputs, ones = keras.Input((None, 1)), {"kernel_initializer": "ones"}
    state = keras.layers.SimpleRNN(1, recurrent_initializer="zeros", **ones)(inputs)
    network = keras.Model(inputs, {"yes": keras.layers.Dense(1, ending, **ones)(state)})
    network.save(file := tmp_path / "mine.keras")
    Export(tmp_path, tmp_path).keras(file, seed=1, threads=1)
    assert [each["accuracy"] for each in read_json(tmp_path / SCORES)["scores"].values()] == [1] * 3
    profile = profile_file(tmp_path / "int8.tflite")
    require_shapes(profile, load_split(tmp_path, "fit").definition)
    assert list(profile.tensor_types) == ["int8"]


def test_a_keras_file_that_is_damaged_or_for_another_task_is_named(splits, tmp_path):
    export, file = Export(splits, tmp_path), tmp_path / "mine.keras"
    keras.Sequential([keras.Input((28, 28, 1)), keras.layers.Flatten()]).save(file)
    with pytest.raises(OpjouleError, match=r"mine\.keras takes inputs of shape \(28, 28, 1\)"):
        export.keras(file, seed=1, threads=1)
    file.write_bytes(file.read_bytes()[:300])
    with pytest.raises(OpjouleError, match=r"mine\.keras cannot be loaded"):
        export.keras(file, seed=1, threads=1)
