import shutil

import numpy as np
import pytest

from opjoule.bench.rigs import resolve_rig
from opjoule.bench.sim.simulation import SimulatedModel, Simulation
from opjoule.common.tables import read_own_table
from opjoule.graph.profile import profile_file
from opjoule.traces.integration import energy_j, net_energy_j
from opjoule.traces.trace import Trace
from tests.bench.rigs import quick_sim, run_freeze
from tests.graph.tiny import tiny_model

pytestmark = pytest.mark.slow

QUIET = {"noise_a": 1e-3, "wander_a": 0, "latency_jitter": 0}


def measured(freeze, rig, folder):
    """The campaign, and its trials with each one's error against the truth."""
    campaign = run_freeze(freeze, rig, folder, seed=3)
    truth = read_own_table(campaign.folder / "truth.csv")
    trials = campaign.trials.merge(truth, on=["model", "precision"], suffixes=("", "_true"))
    return campaign, trials.assign(error=trials.energy_j / trials.energy_j_true - 1)


@pytest.fixture(scope="module")
def full_protocol(freeze, tmp_path_factory):
    worst_case = {"noise_a": 0.02, "active_current_a": 0.1, "current_scatter": 0}
    rig = resolve_rig("sim-pi4", {"sim": worst_case})
    return measured(freeze, rig, tmp_path_factory.mktemp("sim"))


def test_the_full_protocol_recovers_the_planted_energy(full_protocol):
    campaign, trials = full_protocol
    errors = trials.groupby(["model", "precision"]).error.median().abs()
    assert len(trials) == 20 and errors.max() < 0.02 and abs(trials.error.mean()) < 0.005
    assert (trials.active_s >= 10).all() and np.allclose(trials.idle_s, 10)
    assert np.allclose(trials.idle_after_start_s - trials.active_end_s, 2)
    assert np.allclose(trials[["active_poll_hz", "idle_poll_hz"]], 500, atol=1)
    assert trials.simulated.all() and campaign.manifest.simulated
    assert set(trials.governor) == {"performance"} and not trials.throttled.any()


def test_any_figure_can_be_recomputed_from_the_raw_registers(full_protocol):
    campaign, trials = full_protocol
    row = trials.iloc[0]
    samples = campaign.read_trace(row.trace)
    power_w = samples.shunt_register * 2.5e-6 / 0.002 * samples.bus_register * 1.25e-3
    trace = Trace(0.0, samples.time_s.to_numpy(), power_w.to_numpy())
    active = (row.active_start_s, row.active_end_s)
    idles = [(row[f"idle_{s}_start_s"], row[f"idle_{s}_end_s"]) for s in ("before", "after")]
    assert net_energy_j(trace, active, idles) / row.inferences == pytest.approx(row.energy_j)
    assert energy_j(trace, *active) / row.inferences == pytest.approx(row.gross_energy_j)
    # One sample to a conversion, though each is polled four or five times.
    assert np.diff(samples.time_s).mean() == pytest.approx(1.02 * 9.024e-3, rel=1e-3)
    assert (campaign.folder / "traces" / row.trace).stat().st_size < 6 * len(samples)


def test_shams_give_the_detection_limit(full_protocol):
    campaign, trials = full_protocol
    assert list(campaign.shams.repetition) == [1, 2, 3, 4, 5]
    assert campaign.detection_limit_w == pytest.approx(
        3 * np.sqrt((campaign.shams.net_power_w**2).mean())
    )
    assert 0.003 < campaign.detection_limit_w < 0.05 and not trials.below_detection.any()


def test_an_energy_below_the_limit_is_kept_and_marked(freeze, tmp_path):
    rig = quick_sim(repetitions=4, precisions=["int8"], sim={"active_current_a": 1e-5})
    campaign, trials = measured(freeze, rig, tmp_path)
    assert trials.energy_j.notna().all() and trials.below_detection.mean() > 0.8
    stored = read_own_table(campaign.folder / "trials.csv").below_detection
    assert list(stored) == list(trials.below_detection)


def test_steep_drift_and_offset_cancel_but_gain_error_does_not(freeze, tmp_path):
    physics = QUIET | {"drift_a_per_s": 2e-3, "offset_a": 5e-3, "gain_error": 0.03}
    _, trials = measured(
        freeze, quick_sim(window_s=4, guard_s=2, repetitions=1, sim=physics), tmp_path
    )
    assert np.allclose(trials.error, 0.03, atol=0.003)


def test_planted_effects_can_be_switched_off(freeze, tmp_path):
    off = dict.fromkeys(["inference_j", "activation_byte_j", "family_scatter", "model_scatter"], 0)
    rig = quick_sim(repetitions=1, sim=off | {"mac_exponent": 0.8, "fp32_factor": 2})
    campaign, trials = measured(freeze, rig, tmp_path)
    trials = trials.merge(campaign.models, on=["model", "precision"])
    factor = np.where(trials.precision == "fp32", 2, 1)
    assert np.allclose(trials.energy_j_true, factor * 0.2e-3 * (trials.macs / 1e6) ** 0.8, atol=0)


@pytest.fixture
def truth():
    def plant(paths, name="sim-pi4", **settings):
        models = [SimulatedModel(path.stem, profile_file(path), "int8", None) for path in paths]
        costs = map(Simulation(resolve_rig(name, settings), seed=1).plant, models)
        return np.array([(cost.energy_j, cost.latency_s) for cost in costs])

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
