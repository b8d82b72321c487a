"""What holds for every task: no leak, the same bytes for a seed, and the banks."""

import shutil
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from opjoule.common.errors import OpjouleError
from opjoule.common.files import read_json
from opjoule.datasets.banks import calibration_inputs, write_bank
from opjoule.datasets.prepare import normalisation
from opjoule.datasets.splits import SPLIT_NAMES, Examples, Split, load_split
from opjoule.datasets.tasks import TASKS
from tests.datasets.releases import files_of, hashes, prepared, prepared_from

pytestmark = pytest.mark.slow

NOISE = "_background_noise_/white_noise.wav"


def outputs(root, task, files, seed=0):
    """The hash of everything that is made from a release."""
    out = prepared_from(root, task, files, seed)
    write_bank(task, out, seed, out / "bank.npy")
    np.save(out / "calibration.npy", calibration_inputs(load_split(out, "fit"), seed, limit=10))
    return hashes(out)


def with_other_test_examples(task, test_ids):
    files, other = files_of(task), files_of(task, seed=1)
    ends = ("test_batch.bin", *test_ids)
    changed = files | {name: other[name] for name in files if name.endswith(ends)}
    if task == "speech_commands":
        tenth = (len(files[NOISE]) - 44) // 10
        changed[NOISE] = files[NOISE][:-tenth] + other[NOISE][-tenth:]
    return changed


@pytest.mark.parametrize("task", TASKS)
def test_the_test_split_reaches_nothing_else(tmp_path, task):
    """Every test example changes, and no byte that training or calibration reads does."""
    before = outputs(tmp_path / "a", task, files_of(task))
    test = load_split(tmp_path / "a/prepared" / task, "test")
    after = outputs(tmp_path / "b", task, with_other_test_examples(task, test.examples.ids))
    changed = {name for name in before if before[name] != after[name]}
    assert changed - {"test/examples.json", "bank.json"} == {"test/values.npy", "bank.npy"}
    other = load_split(tmp_path / "b/prepared" / task, "test")
    differs = test.inputs(slice(None)) != other.inputs(slice(None))
    assert differs.reshape(len(test), -1).any(axis=1).all()


@pytest.mark.parametrize("task", TASKS)
def test_the_seed_alone_decides_every_byte(tmp_path, task):
    files = files_of(task)
    first = outputs(tmp_path / "a", task, files)
    assert outputs(tmp_path / "b", task, dict(reversed(files.items()))) == first
    other = outputs(tmp_path / "c", task, files, seed=1)
    for name in ("validation/values.npy", "bank.npy", "calibration.npy"):
        assert other[name] != first[name]


@pytest.mark.parametrize("task", TASKS)
def test_stored_indices_are_the_splits_and_share_nothing(standins, task):
    indices = read_json(standins / "prepared" / task / "indices.json")
    for name in SPLIT_NAMES:
        split = load_split(standins / "prepared" / task, name)
        assert list(dict.fromkeys(split.ids)) == indices[name] and len(split.ids) == len(split)
    assert max(Counter(id_ for name in SPLIT_NAMES for id_ in indices[name]).values()) == 1


@pytest.mark.parametrize("task", TASKS)
def test_fitting_needs_no_other_split_and_is_what_is_normalised(standins, tmp_path, task):
    shutil.copytree(standins / "prepared" / task / "fit", tmp_path / "fit")
    shutil.copy(standins / "prepared" / task / "normalisation.json", tmp_path)
    fit = load_split(tmp_path, "fit")
    values = fit.examples.values.reshape(-1, fit.examples.values.shape[-1]).astype(float)
    stored = read_json(tmp_path / "normalisation.json")
    np.testing.assert_allclose([stored["mean"], stored["std"]], [values.mean(0), values.std(0)])
    inputs = calibration_inputs(fit, seed=0)
    assert (inputs.shape, inputs.dtype) == ((300, *TASKS[task].input_shape), np.float32)
    assert abs(inputs.mean()) < 0.1 and abs(inputs.std() - 1) < 0.1
    with pytest.raises(OpjouleError, match=r"test split .* `dvc repro`"):
        load_split(tmp_path, "test")


def test_calibration_refuses_held_out_data(standins):
    with pytest.raises(ValueError, match="not the test split"):
        calibration_inputs(load_split(standins / "prepared/cifar10", "test"), seed=0)


@pytest.mark.parametrize(
    ("task", "groups"), [("cifar10", 10), ("speech_commands", 12), ("vww", 2), ("toycar", 8)]
)
def test_a_bank_is_120_distinct_test_examples_with_groups_in_turn(standins, tmp_path, task, groups):
    write_bank(task, standins / "prepared" / task, 0, tmp_path / "bank.npy")
    bank, described = np.load(tmp_path / "bank.npy"), read_json(tmp_path / "bank.json")
    assert (bank.shape, bank.dtype) == ((120, *TASKS[task].input_shape), np.float32)
    assert len(set(described["ids"])) == 120
    turns = described.get("labels", described["strata"])
    assert len(set(turns)) == groups and turns == turns[:groups] * (120 // groups)
    test = load_split(standins / "prepared" / task, "test")
    rows = np.array([test.ids.index(id_) for id_ in described["ids"]]) + described.get("windows", 0)
    assert [test.ids[row] for row in rows] == described["ids"]
    np.testing.assert_array_equal(bank, test.inputs(rows))


def test_a_source_too_small_for_its_bank(tmp_path):
    files = files_of("toycar")
    del files["ToyCar/test/anomaly_id_03_00000000.wav"]
    with pytest.raises(OpjouleError, match=r"15 test examples of anomaly_id_03, .* has 14"):
        write_bank("toycar", prepared_from(tmp_path, "toycar", files), 0, tmp_path / "bank.npy")


def test_preparing_without_data_says_how_to_get_it(tmp_path):
    with pytest.raises(OpjouleError, match=r"no archive of vww. Run `dvc pull`"):
        prepared(tmp_path, "vww")


@given(st.lists(st.integers(5, 12), min_size=1, max_size=5))
def test_windows_are_five_successive_frames_of_one_clip(lengths):
    clips = [100 * clip + np.arange(length) for clip, length in enumerate(lengths)]
    values = np.concatenate(clips)[:, None].repeat(128, axis=1)
    names = [str(clip) for clip in range(len(clips))]
    split = Split("toycar", "fit", Examples(values, names, names, frames=lengths), 0, 1)
    expected = [clip[at : at + 5].repeat(128) for clip in clips for at in range(len(clip) - 4)]
    np.testing.assert_array_equal(split.inputs(range(len(split))), expected)
    assert split.ids == [str(window[0] // 100) for window in expected]


@given(arrays(np.uint8, (6, 4, 3)))
def test_normalisation_is_per_channel_and_never_divides_by_zero(values):
    found, std = normalisation(values), values.std(axis=(0, 1))
    np.testing.assert_allclose(found["mean"], values.mean(axis=(0, 1)))
    np.testing.assert_allclose(found["std"], np.where(std > 0, std, 1))
