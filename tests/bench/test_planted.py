"""What a simulated inference costs, and what that does and does not depend on."""

import shutil

import pytest

from opjoule.bench.rigs import resolve_rig
from opjoule.bench.sim.world import World
from opjoule.campaign.conditions import unfrozen_condition
from opjoule.common.tables import read_own_table
from opjoule.graph.profile import profile_file
from tests.graph.tiny import tiny_model


@pytest.fixture
def truth(tmp_path):
    def plant(paths, name="sim-pi4", **settings):
        conditions = [unfrozen_condition(p.stem, p.stem, "user", profile_file(p), 1) for p in paths]
        World(resolve_rig(name, settings), seed=1).plant(conditions, tmp_path / "truth.csv")
        return read_own_table(tmp_path / "truth.csv")[["energy_j", "latency_s"]].to_numpy()

    return plant


@pytest.fixture
def model(tmp_path):
    return tiny_model(tmp_path / "a.tflite", 4)


@pytest.mark.parametrize("rig", ["sim-pi4", "sim-esp32s3"])
def test_cost_follows_the_bytes_and_no_name(truth, model, tmp_path, rig):
    copy, other = shutil.copy(model, tmp_path / "b.tflite"), tmp_path / "c.tflite"
    other.write_bytes(model.read_bytes() + bytes(16))
    first, copied, changed = truth([model, copy, other], rig)
    assert (first == copied).all() and (first != changed).all()
    assert (truth([copy], "renamed", base=rig)[0] == first).all()


def test_cost_responds_to_the_clock_and_the_threads(truth, model):
    (usual,) = truth([model])
    assert truth([model], frequency_hz=0.6e9)[0] / usual == pytest.approx([0.8**2, 3])
    assert truth([model], threads=2, logger_core=0)[0] / usual == pytest.approx([1.1, 0.575])
