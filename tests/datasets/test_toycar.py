from collections import Counter

import numpy as np
import pytest

from opjoule.common.errors import OpjouleError
from opjoule.datasets import toycar
from opjoule.datasets.audio import wav_bytes
from tests.datasets.releases import acquired, prepared

pytestmark = pytest.mark.slow


def clips(kind, count, machines=(1, 2, 3, 4)):
    return {f"{kind}_id_{id_:02}_{index:08}.wav" for id_ in machines for index in range(count)}


def test_each_machine_gives_a_tenth_of_its_normal_clips_to_validation():
    training, test = clips("train/normal", 1000), clips("test/normal", 3) | clips("test/anomaly", 3)
    chosen = toycar.choose_clips(training | test, 0.1, seed=0)
    assert sorted(chosen["fit"] + chosen["validation"]) == sorted(training)
    assert list(Counter(clip[:18] for clip in chosen["validation"]).values()) == [100] * 4
    assert chosen["test"] == sorted(test)


def test_a_machine_without_anomalies_has_no_auc():
    names = clips("train/normal", 5) | clips("test/normal", 3) | clips("test/anomaly", 3, (1, 2, 4))
    with pytest.raises(OpjouleError, match="no test/anomaly_id_03"):
        toycar.choose_clips(names, 0.1, seed=0)


def test_the_shortest_clip_gives_one_window():
    assert toycar.spectrogram("a.wav", wav_bytes(np.ones(27_648))).shape == (5, 128)
    for length in (27_647, 100):
        with pytest.raises(OpjouleError, match=r"a.wav lasts .* needs 1.73 s"):
            toycar.spectrogram("a.wav", wav_bytes(np.ones(length)))


def test_the_real_sample_cannot_be_trained_on(tmp_path, reference_data):
    acquired(tmp_path, "toycar", reference_data / "samples/toycar_sample.tar.gz")
    with pytest.raises(OpjouleError, match=r"10 test clips but no training clips.*`official`"):
        prepared(tmp_path, "toycar")
    assert not (tmp_path / "prepared").exists()
