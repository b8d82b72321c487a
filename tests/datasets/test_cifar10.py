import numpy as np
import pytest

from opjoule.common.errors import OpjouleError
from opjoule.datasets.splits import SPLIT_NAMES, load_split
from tests.datasets.releases import acquired, files_of, prepared, prepared_from

pytestmark = pytest.mark.slow


def test_the_real_sample(tmp_path, reference_data):
    sample = reference_data / "samples/cifar-10-binary-sample.tar.gz"
    acquired(tmp_path, "cifar10", sample)
    out = prepared(tmp_path, "cifar10")
    fit, validation, test = (load_split(out, name) for name in SPLIT_NAMES)
    assert (len(fit), len(validation), len(test)) == (13_500, 1500, 3000)
    assert np.bincount(test.labels).tolist() == [300] * 10
    assert test.examples.strata[:4] == ["cat", "ship", "ship", "airplane"]  # as the release starts
    red, green, blue = fit.examples.values.mean(axis=(0, 1, 2))
    assert (red, green, blue) == pytest.approx((125.3, 123.0, 113.9), abs=0.5)  # the full set's


def test_a_record_is_planes_of_rows(tmp_path):
    record = bytearray(3073)
    record[0], record[1 + 2 * 1024 + 5 * 32 + 7] = 9, 200
    files = files_of("cifar10") | {"cifar-10-batches-bin/test_batch.bin": bytes(record)}
    test = load_split(prepared_from(tmp_path, "cifar10", files), "test")
    assert test.labels.tolist() == [9]
    assert np.argwhere(test.examples.values).tolist() == [[0, 5, 7, 2]]


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "cut off"), (bytes(4000), "cut off"), (b"\x0a" * 3073, "label 10")],
    ids=["empty", "cut", "label"],
)
def test_a_bad_batch_is_named(tmp_path, content, message):
    files = files_of("cifar10") | {"cifar-10-batches-bin/data_batch_3.bin": content}
    with pytest.raises(OpjouleError, match=f"data_batch_3.bin .*{message}"):
        prepared_from(tmp_path, "cifar10", files)
