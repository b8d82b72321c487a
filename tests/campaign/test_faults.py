"""Each fault of the simulated Pi, through the real command line."""

import pytest

from opjoule.records.campaign import open_campaign
from tests.bench.rigs import SHORT_SIM

pytestmark = pytest.mark.slow

NUMBERS = ["latency_s", "energy_j", "gross_energy_j", "active_power_w", "idle_power_w"]


@pytest.fixture
def measure(command, freeze, tmp_path):
    def run(*settings):
        flags = [word for setting in settings for word in ("--set", setting)]
        place = ["--freeze", freeze.folder, "--out", tmp_path / "out", "--repetitions", 1]
        return command("measure", "--rig", "sim-pi4", *place, *SHORT_SIM, *flags)

    return run


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("no_chip", "No chip answers at I²C address 0x40"),
        ("other_chip", "an INA260"),
        ("swapped_leads", "Swap the leads"),
        ("no_rights", "echo performance | sudo tee /sys/devices/system/cpu/cpu3/cpufreq/"),
    ],
)
def test_a_rig_that_cannot_measure_is_refused(measure, tmp_path, fault, words):
    done = measure(f"sim.fault={fault}")
    assert done.returncode == 1 and words in done.stderr
    assert not (tmp_path / "out").exists()


def test_a_larger_shunt_than_the_rig_states_is_refused(measure, tmp_path):
    done = measure(f"sim.idle_current_a={0.55 * 0.01 / 0.002}")
    assert done.returncode == 1 and "Set shunt_ohm to its marking" in done.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("read_errors", "read_errors"),
        ("chip_reset", "meter_reset"),
        ("stuck", "stuck"),
        ("saturation", "saturation"),
        ("gaps", "gaps"),
        ("dead_logger", "dead_logger"),
        ("throttling", "throttling clock_off_target"),
        ("under_voltage", "under_voltage throttling"),
        ("clock_off_target", "clock_off_target"),
        ("idle_step", "idle_disagree"),
    ],
)
def test_a_spoilt_trial_is_kept_without_numbers_and_tried_again(measure, tmp_path, fault, reason):
    done = measure(f"sim.fault={fault}", "sim.fault_trials=[2]")
    assert done.returncode == 0 and f"invalid: 1 {reason}." in done.stdout
    trials = open_campaign(tmp_path / "out").trials.set_index("order")
    spoilt, retry = trials.loc[2], trials.loc[6]
    assert (spoilt.status, spoilt.reason) == ("invalid", reason) and spoilt[NUMBERS].isna().all()
    assert (retry.model, retry.precision) == (spoilt.model, spoilt.precision)
    # The throttle word's history bits stay set, and must not count against later trials.
    assert list(trials.drop(2).status) == ["ok"] * 4 and trials.drop(2)[NUMBERS].notna().all().all()


def test_a_full_disk_stops_the_campaign_until_there_is_room(measure, tmp_path):
    done = measure("sim.fault=full_disk", "sim.fault_trials=[3]")
    assert done.returncode == 1 and "is full" in done.stderr
    kept = open_campaign(tmp_path / "out").trials
    assert "Resuming after 2 trials" in measure().stderr
    trials = open_campaign(tmp_path / "out").trials
    assert len(trials) == 4 and list(trials.energy_j[: len(kept)]) == list(kept.energy_j)


def test_a_lasting_fault_stops_the_campaign_early(measure, tmp_path):
    done = measure("sim.fault=throttling", "stop_after_invalid=3")
    assert done.returncode == 1 and "3 trials in a row were invalid" in done.stderr
    assert not open_campaign(tmp_path / "out").finished
