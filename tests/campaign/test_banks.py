import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opjoule.bench.faults import NotDeployed
from opjoule.bench.inputs import convert_inputs
from opjoule.campaign.banks import fit_bank, read_arrays, seeded_bank
from opjoule.common.errors import OpjouleError
from opjoule.graph.profile import Port


def port(shape, dtype="float32", name="serving_default_x:0", scale=0.0, zero_point=0):
    return Port(name, shape, dtype, scale, zero_point, ())


IMAGE = port((1, 4, 5, 1), "int8", scale=0.5, zero_point=-3)
VALUES = np.arange(60.0).reshape(3, 4, 5)


def test_quantising_rounds_halves_away_from_zero_and_clips():
    values = np.array([0.25, -0.25, 0.74, 1.25, 900, -900], np.float32)
    assert convert_inputs(values, np.int8, 0.5, -3).tolist() == [-2, -4, -2, 0, 127, -128]
    assert convert_inputs(values, "float32", 0.0, 0).tolist() == values.tolist()


@given(st.floats(-60, 60, width=32), st.sampled_from(["int8", "uint8", "int16"]))
def test_quantising_is_within_half_a_step(value, dtype):
    zero_point = 128 * (dtype == "uint8")
    (converted,) = convert_inputs(np.array([value]), dtype, 0.5, zero_point)
    assert abs((int(converted) - zero_point) * 0.5 - value) <= 0.25


@pytest.mark.parametrize(
    "save",
    [
        lambda file: np.save(file, VALUES),
        lambda file: np.save(file, VALUES[..., None].astype(">f4")),
        lambda file: np.save(file, np.asfortranarray(VALUES[:, None, :, :, None], np.float16)),
        lambda file: np.save(file, (2 * VALUES - 3).astype(np.int8)),
        lambda file: np.savez(file, VALUES),
        lambda file: np.savez(file, x=VALUES, other=VALUES + 1),
        lambda file: np.savez_compressed(file, labels=np.arange(3), images=VALUES),
    ],
)
def test_examples_as_people_save_them_give_one_bank(tmp_path, save):
    with (tmp_path / "inputs").open("wb") as file:
        save(file)
    (bank,) = fit_bank(read_arrays(tmp_path / "inputs"), [IMAGE])
    assert bank.dtype == np.int8 and bank.shape == (3, 1, 4, 5, 1) and bank.flags.c_contiguous
    assert bank.ravel().tolist() == [2 * value - 3 for value in range(60)]


def test_one_example_and_very_many():
    assert fit_bank({"a": VALUES[0]}, [IMAGE])[0].shape == (1, 1, 4, 5, 1)
    assert len(fit_bank({"a": np.zeros((500, 4, 5))}, [IMAGE])[0]) == 120


def test_numbered_arrays_go_by_their_numbers_and_not_their_place_in_the_file(tmp_path):
    np.savez(tmp_path / "inputs.npz", arr_1=np.ones(2), arr_0=np.zeros(2))
    ports = [port((1, 2), name="left"), port((1, 2), name="right")]
    left, right = fit_bank(read_arrays(tmp_path / "inputs.npz"), ports)
    assert (left.tolist(), right.tolist()) == ([[[0, 0]]], [[[1, 1]]])


def test_several_inputs_by_name_order_or_shape():
    ports = [port((1, 2), name="serving_default_a:0"), port((), "int32", name="b")]
    a, b = np.ones((3, 2)), np.arange(3)
    for arrays in ({"b": b, "a": a}, {"arr_0": a, "arr_1": b}, {"q": b, "p": a}):
        first, second = fit_bank(arrays, ports)
        assert (first.shape, first.dtype) == ((3, 1, 2), np.float32)
        assert (second.tolist(), second.dtype) == ([0, 1, 2], np.int32)
    with pytest.raises(OpjouleError, match=r"hold \[2, 3\] examples"):
        fit_bank({"a": a, "b": b[:2]}, ports)


@pytest.mark.parametrize(
    ("arrays", "target", "words"),
    [
        ({"a": np.zeros((3, 5, 4))}, IMAGE, r"shape \(N, 4, 5, 1\)"),
        ({"a": np.zeros((0, 4, 5))}, IMAGE, r"has shape \(0, 4, 5\)"),
        ({"a": VALUES, "b": VALUES}, IMAGE, "with these names: x"),
        ({"a": VALUES.astype(np.uint8)}, IMAGE, "floats to have them quantised, or as int8"),
        ({"a": VALUES * np.nan}, IMAGE, "NaN"),
        ({"a": np.array([0.5])}, port((1,), "int32"), "do not suit"),
        ({"a": np.array([1e300])}, port((1,)), "do not suit"),
    ],
)
def test_doubtful_examples_are_refused(arrays, target, words):
    with pytest.raises(OpjouleError, match=words):
        fit_bank(arrays, [target])


def test_files_that_are_not_plain_arrays_are_refused(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}], object))
    np.save(tmp_path / "whole.npy", VALUES)
    np.savez(tmp_path / "whole.npz", VALUES)
    broken = [b"", b"1,2,3\n", (tmp_path / "objects.npy").read_bytes()]
    broken += [path.read_bytes()[:-40] for path in tmp_path.glob("whole.*")]
    for content in broken:
        (tmp_path / "inputs").write_bytes(content)
        with pytest.raises(OpjouleError, match=r"not a whole \.npy or \.npz"):
            read_arrays(tmp_path / "inputs")


def test_seeded_examples_repeat_and_have_a_size_limit():
    (first,), (again,), (other,) = (seeded_bank([IMAGE], seed) for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert first.min() < -100 < 100 < first.max()
    with pytest.raises(NotDeployed, match="limit is 256 MiB"):
        seeded_bank([port((1, 2**14, 2**14))], 1)
