"""Real Keras and the real converter."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from opjoule.common.errors import OpjouleError
from opjoule.common.files import read_json
from opjoule.datasets.splits import load_split
from opjoule.models.export import SCORES, Export
from opjoule.models.training import loop
from opjoule.models.training.checkpoint import Training, best_epoch
from opjoule.models.training.loop import train
from opjoule.models.training.network import build_network
from opjoule.study.corpus import family_code
from opjoule.study.layout import Study

pytestmark = pytest.mark.slow


def trained(recipe, splits, folder):
    """The bytes of the history and the checkpoint."""
    train(recipe, splits, Training(folder))
    return {name: (folder / name).read_bytes() for name in ("history.json", "best.weights.h5")}


def results(recipe, splits, folder):
    """Those, and both artifacts'."""
    files = trained(recipe, splits, folder)
    Export(splits, folder, calibration_examples=20).built(recipe, Training(folder).weights)
    return files | {path.name: path.read_bytes() for path in folder.glob("*.tflite")}


@pytest.fixture(scope="module")
def expected(recipe, splits, tmp_path_factory):
    return results(recipe(), splits, tmp_path_factory.mktemp("expected"))


def test_another_seed_gives_other_bytes(recipe, splits, expected, tmp_path):
    other = trained(recipe(seed=2), splits, tmp_path)
    assert all(expected[name] != content for name, content in other.items())


def test_the_test_split_reaches_the_scores_and_nothing_else(recipe, splits, expected, tmp_path):
    changed = shutil.copytree(splits, tmp_path / "splits")
    values = changed / "test/values.npy"
    np.save(values, np.zeros_like(np.load(values)))
    assert results(recipe(), changed, tmp_path) == expected
    scores = read_json(tmp_path / SCORES)["scores"]
    assert [stage["accuracy"] for stage in scores.values()] == [0.1] * 3  # all images are alike


WITH_DROPOUT = """
from keras import layers
from opjoule.models.blocks import classify, conv

def build(inputs, width, classes):
    return classify(layers.Dropout(0.5)(conv(inputs, width)), classes)
"""


def test_an_interrupted_training_continues_to_the_same_bytes(recipe, splits, tmp_path, monkeypatch):
    random = recipe(source=WITH_DROPOUT)
    expected = trained(random, splits, tmp_path / "at once")
    commit, commits = Training.commit, []

    def interrupt_the_third(training, epoch):
        commits.append(epoch)
        if len(commits) == 3:
            raise KeyboardInterrupt
        commit(training, epoch)

    monkeypatch.setattr(Training, "commit", interrupt_the_third)
    with pytest.raises(KeyboardInterrupt):
        train(random, splits, Training(tmp_path))
    assert trained(random, splits, tmp_path) == expected
    assert len(commits) == 4  # only the third epoch ran twice


WITH_OR_WITHOUT_SOFTMAX = """
from keras import layers

def build(inputs, width, classes):
    return layers.Dense(classes, activation={})(layers.GlobalAveragePooling2D()(inputs))
"""


def test_a_network_without_a_softmax_learns_as_one_with_it_does(recipe, splits, tmp_path):
    losses = []
    for ending in (None, "softmax"):
        source, folder = WITH_OR_WITHOUT_SOFTMAX.format(repr(ending)), tmp_path / str(ending)
        train(recipe(source=source), splits, Training(folder))
        losses.append([epoch["validation_loss"] for epoch in Training(folder).history])
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)


def test_the_checkpoint_is_the_best_epoch_and_not_the_last(recipe, splits, tmp_path, monkeypatch):
    inputs = load_split(splits, "validation").inputs(slice(None))
    accuracies, outputs = iter([0.5, 0.9, 0.7]), []

    def validate(network, *_):
        outputs.append(np.asarray(network(inputs)))
        return {"validation_loss": 1.0, "validation_accuracy": next(accuracies)}

    monkeypatch.setattr(loop, "_validate", validate)
    train(recipe(), splits, Training(tmp_path))
    network = build_network(recipe())
    network.load_weights(Training(tmp_path).weights)
    assert [np.array_equal(network(inputs), each) for each in outputs] == [False, True, False]


def test_validation_loss_breaks_ties_and_ranks_an_autoencoder():
    losses = [{"validation_loss": loss} for loss in (0.3, 0.1, 0.2)]
    assert best_epoch(losses) == 2
    assert best_epoch([epoch | {"validation_accuracy": 1.0} for epoch in losses]) == 2


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def build(:", "SyntaxError"),
        ("x = 1", "must define `build"),
        ("def build(inputs, width, classes): return inputs * 2", r"cifar10 needs \(10,\)"),
    ],
)
def test_a_faulty_family_file_is_named(recipe, source, message):
    with pytest.raises(OpjouleError, match=rf"std_conv\.py.*{message}"):
        build_network(recipe(source=source))


HELPER = "from keras import layers\ndef head(x): return layers.Dense(10)(layers.Dense({})(x))"
WITH_HELPER = """
from keras import layers
{}

def build(inputs, width, classes):
    return head(layers.Flatten()(inputs))
"""


def built_with(recipe, root, statement, helper, units):
    for name, text in {"nets/a.py": WITH_HELPER.format(statement), helper: HELPER}.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text.replace("{}", str(units)))
    return build_network(replace(recipe(), code=family_code(Study(root), "nets/a.py")))


@pytest.mark.parametrize(
    ("statement", "helper"),
    [
        ("from helper import head", "nets/helper.py"),
        ("from .helper import head", "nets/helper.py"),
        ("from . import helper; head = helper.head", "nets/helper.py"),
        ("from ..lib.helper import head", "lib/helper.py"),
        ("from lib.helper import head", "lib/helper.py"),
        ("from helper import head", "src/helper.py"),
    ],
)
def test_a_family_runs_its_helper_as_it_is_now(recipe, tmp_path, statement, helper):
    for units in (3, 4):
        assert built_with(recipe, tmp_path, statement, helper, units).layers[-2].units == units


def test_a_helper_that_no_key_covers_is_refused(recipe, tmp_path):
    statement = f"import sys; sys.path.append({str(tmp_path / 'far')!r}); from helper import head"
    with pytest.raises(OpjouleError, match=r"imports helper by changing sys\.path"):
        built_with(recipe, tmp_path, statement, "far/helper.py", 3)
