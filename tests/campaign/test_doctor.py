import json
from functools import partial

import pytest

from opjoule.api.measuring import zero
from opjoule.bench.instruments import reserved
from opjoule.bench.rigs import resolve_rig
from opjoule.common.errors import OpjouleError
from tests.bench.rigs import findings_of


@pytest.mark.parametrize(
    ("changes", "level", "words"),
    [
        ({"sim": {"fault": "no_chip"}}, "fail", "VCC, GND, SDA and SCL"),
        ({"i2c_address": 0x41}, "fail", "--set i2c_address=0x40"),
        ({"sim": {"fault": "other_chip"}}, "fail", "not an INA226"),
        ({"sim": {"fault": "swapped_leads"}}, "fail", "Swap the leads"),
        ({"sim": {"idle_current_a": 0, "wander_a": 0}}, "fail", "bypass"),
        ({"sim": {"idle_current_a": 0.04}}, "warn", "too coarse"),
        ({"shunt_ohm": 0.1}, "fail", "clips at 0.819 A"),
        ({"sim": {"idle_current_a": 5 * 0.35}}, "fail", "R010 is 0.01 Ω"),
        ({"sim": {"fault": "no_rights"}}, "fail", "echo performance | sudo tee"),
        ({"governor": None, "frequency_hz": None}, "warn", "ondemand governor varies"),
        ({"sim": {"fault": "throttling"}}, "fail", "83 °C"),
        ({"sim": {"fault": "under_voltage"}}, "fail", "5.1 V supply"),
    ],
)
def test_doctor_names_the_fault_and_its_mend(changes, level, words):
    findings = findings_of(resolve_rig("sim-pi4", changes))
    assert [finding.level for finding in findings if words in finding.text] == [level], findings


def test_doctors_exit_status_says_whether_the_rig_is_ready(command, tmp_path):
    sound = command("doctor", "--rig", "sim-pi4")
    assert sound.returncode == 0 and "(simulated)" in sound.stdout and "warn" not in sound.stdout
    absent = ["--set", "i2c_bus=9999", "--set", "logger_core=null", "--set", f"sysfs={tmp_path}"]
    unwired = command("doctor", "--rig", "pi4", *absent)
    assert unwired.returncode == 1 and "There is no /dev/i2c-9999" in unwired.stdout


def test_a_rig_is_held_by_one_command_and_leaves_no_lock_for_the_next_user(tmp_path, monkeypatch):
    """As when `sudo opjoule measure` follows a plain `doctor`, or the other way round."""
    monkeypatch.setenv("OPJOULE_LOCK_DIR", str(tmp_path))
    with reserved(resolve_rig("pi4"), None):
        for _ in range(2):  # the first refusal must not free it
            with pytest.raises(OpjouleError, match="is busy"), reserved(resolve_rig("host"), None):
                pass
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_zero_recovers_the_planted_offset(command):
    done = command("zero", "--rig", "sim-pi4", "--set", "sim.noise_a=1e-3", "--json")
    found = json.loads(done.stdout)
    assert done.returncode == 0 and found["simulated"] and found["read_failures"] == 0
    assert (len(found["repeat_means_a"]), found["samples"]) == (4, 4000)
    assert found["mean_a"] == pytest.approx(-0.070e-3, abs=0.03e-3)
    assert 0 < found["between_repeat_sd_a"] < 0.05e-3


def test_a_known_load_shows_the_gain_error_that_zero_cannot():
    read = partial(zero, "sim-pi4", settings={"sim": {"gain_error": 0.05}}, repeats=1, samples=500)
    (_, unloaded), (_, loaded) = read(), read(load_ohm=10)
    assert unloaded.passed
    assert loaded.gain_error == pytest.approx(0.05, abs=1e-3) and not loaded.passed


def test_zero_counts_read_failures_and_refuses_what_has_no_zero():
    _, found = zero("sim-pi4", settings={"sim": {"fault": "read_errors"}}, samples=200)
    assert found.read_failures > 0 and not found.passed
    for name, words in {"host": "has no meter", "host-rapl": "has no zero"}.items():
        with pytest.raises(OpjouleError, match=words):
            zero(name)
