import os
import signal
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from opjoule.bench.faults import Fault
from opjoule.bench.instruments import Instruments
from opjoule.bench.interfaces import Samples
from opjoule.bench.meters.linux import HwmonSensor, PowercapSensor
from opjoule.bench.meters.logger import poll_until
from opjoule.bench.rigs import resolve_rig
from opjoule.bench.sim.simulation import VirtualClock
from opjoule.bench.system import System
from opjoule.bench.thresholds import Validity
from opjoule.campaign.doctor import require_ready
from opjoule.campaign.validity import sample_faults
from opjoule.common.errors import OpjouleError
from opjoule.records.campaign import open_campaign
from tests.bench.rigs import host_of, write_files

ZONE, HWMON = "class/powercap/intel-rapl:0", "class/hwmon/hwmon1"
RANGE_UJ = 2_500_000


@pytest.fixture
def sysfs(tmp_path):
    files = {
        f"{ZONE}/name": "package-0",
        f"{ZONE}/energy_uj": 0,
        f"{ZONE}/max_energy_range_uj": RANGE_UJ,
        f"{ZONE}:0/name": "core",
        f"{ZONE}:0/energy_uj": 0,
        f"{ZONE}:0/max_energy_range_uj": 262143999938,
        "class/hwmon/hwmon0/name": "cpu_thermal",
        f"{HWMON}/name": "ina226",
        f"{HWMON}/in0_input": 1,
        f"{HWMON}/in1_input": 5100,
        f"{HWMON}/curr1_input": 600,
        f"{HWMON}/shunt_resistor": 2000,
        f"{HWMON}/update_interval": 35,
    }
    return write_files(tmp_path / "sys", files)


def sensor_of(rig, system):
    kind = PowercapSensor if rig.meter.kind == "powercap" else HwmonSensor
    return kind(rig.meter, host_of(rig, system))


def polled(sensor, seconds, each_poll=lambda now_s: None):
    clock = VirtualClock()
    sensor.begin()
    return poll_until(lambda: each_poll(clock.now_s) or clock.now_s > seconds, sensor, clock)


def counting(path, counter_uj):
    def update(now_s):
        path.write_text(counter_uj(now_s))

    return update


def test_rapl_gives_the_right_power_across_wraps(sysfs):
    sensor = sensor_of(resolve_rig("host-rapl"), System(sysfs))
    update = counting(sysfs / ZONE / "energy_uj", lambda s: str(round(12e6 * s) % RANGE_UJ))
    samples = polled(sensor, 1, update)
    assert (np.diff(samples.raw["energy_uj"]) < 0).sum() == 4
    assert samples.power_w == pytest.approx(12) and not samples.faults
    assert "package-0" in sensor.boundary and "not memory" in sensor.boundary


def test_a_counter_that_restarts_or_cannot_be_read_is_no_reading(sysfs):
    sensor = sensor_of(resolve_rig("host-rapl", {"sensor": "core"}), System(sysfs))
    path = sysfs / f"{ZONE}:0/energy_uj"
    samples = polled(sensor, 1, counting(path, lambda s: str(round(5e6 * (s % 0.5)))))
    assert [fault.reason for fault in samples.faults] == ["meter_reset"]
    samples = polled(sensor, 1, counting(path, lambda s: "" if 0.49 < s < 0.51 else "7"))
    assert samples.read_errors == 1


def test_rapl_says_how_to_get_the_rights(sysfs):
    class Unprivileged(System):
        def read(self, name):
            if name.endswith("/energy_uj"):
                raise PermissionError
            return super().read(name)

    with pytest.raises(Fault, match=r"sudo chmod o\+r .*intel-rapl:0/energy_uj"):
        sensor_of(resolve_rig("host-rapl"), Unprivileged(sysfs)).begin()


def test_hwmon_uses_the_bus_voltage_and_reads_no_faster_than_it_updates(sysfs):
    rig = resolve_rig("host-hwmon", {"poll_s": 0.002})
    samples = polled(sensor_of(rig, System(sysfs)), 1)
    assert samples.power_w == pytest.approx(3.06)
    assert np.diff(samples.time_s) == pytest.approx(0.035)
    write_files(sysfs, {f"{HWMON}/power1_input": 3_050_000})
    assert polled(sensor_of(rig, System(sysfs)), 1).power_w == pytest.approx(3.05)


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({f"{HWMON}/shunt_resistor": 10000}, "echo 2000 | sudo tee"),
        ({"class/hwmon/hwmon2/power1_average": 1}, "hwmon2 (unnamed), hwmon1 (ina226)"),
    ],
)
def test_hwmon_does_not_guess(sysfs, files, words):
    with pytest.raises(OpjouleError) as refusal:
        sensor_of(resolve_rig("host-hwmon"), System(write_files(sysfs, files)))
    assert words in str(refusal.value)


def test_a_machine_without_the_meter_is_told_so(tmp_path):
    with pytest.raises(OpjouleError, match="has no powercap zone"):
        sensor_of(resolve_rig("host-rapl"), System(tmp_path))


@pytest.mark.slow
def test_the_logger_is_a_pinned_process_that_is_replaced_when_it_dies(sysfs):
    def children():
        return set(Path(f"/proc/self/task/{os.getpid()}/children").read_text().split())

    core = max(os.sched_getaffinity(0))
    rig = resolve_rig("host-hwmon", {"sysfs": str(sysfs), "logger_core": core})
    others = children()
    with Instruments(rig) as instruments:
        meter = instruments.meter
        meter.start()
        (logger,) = map(int, children() - others)
        assert os.sched_getaffinity(logger) == {core}
        os.kill(logger, signal.SIGKILL)
        with pytest.raises(Fault, match=r"The logger died \(Killed\)"):
            meter.stop()
        began_s = time.monotonic()
        samples = instruments.record(0.2)
    assert began_s < samples.time_s[0] < time.monotonic()
    assert samples.power_w == pytest.approx(3.06)


@pytest.mark.slow
def test_a_real_time_campaign_never_turns_a_stuck_meter_into_a_number(
    command, freeze, sysfs, tmp_path
):
    settings = [f"sysfs={sysfs}", "idle_s=0.2", "guard_s=0", "retries=0"]
    done = command(
        *("measure", "--rig", "host-hwmon", freeze.folder / "models/tiny_4.int8.tflite"),
        *("--out", tmp_path / "out", "--repetitions", 1, "--window", 0.1),
        *(word for setting in settings for word in ("--set", setting)),
    )
    assert done.returncode == 1 and "No valid trial: tiny_4.int8" in done.stdout
    campaign = open_campaign(tmp_path / "out")
    (row,) = campaign.trials.itertuples()
    assert "stuck" in row.reason and np.isnan(row.energy_j)
    assert campaign.read_trace(row.trace).power_w.to_numpy() == pytest.approx(3.06)
    assert "hwmon device ina226" in campaign.manifest.boundary


def jetson_rails():
    """An AGX Orin's INA3221, by Documentation/hwmon/ina3221.rst."""
    files = {"name": "ina3221", "in7_label": "sum of shunt voltages", "curr4_input": 1800}
    for n, label in enumerate(["VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0"], 1):
        files |= {f"in{n}_label": label, f"in{n}_enable": 1, f"in{n}_input": 20000}
        files |= {f"curr{n}_input": 100 * n, f"in{n + 3}_input": 800, f"shunt{n}_resistor": 2000}
    return {f"{HWMON}/{name}": text for name, text in files.items()}


@pytest.mark.parametrize("sensor", [None, "ina3221", "VDD_CPU"])
def test_several_rails_are_listed_and_none_is_guessed(tmp_path, sensor):
    system = System(write_files(tmp_path, jetson_rails() | {f"{HWMON}/in3_enable": 0}))
    with pytest.raises(OpjouleError) as refusal:
        sensor_of(resolve_rig("host-hwmon", {"sensor": sensor}), system)
    rails = "VDD_GPU_SOC (hwmon1:1, ina3221), VDD_CPU_CV (hwmon1:2, ina3221)."
    assert str(refusal.value).endswith(f"from: {rails}")


@pytest.mark.parametrize("name", ["VDD_CPU_CV", "vdd_cpu_cv", "hwmon1:2"])
def test_a_rail_is_chosen_by_its_label_and_is_the_boundary(tmp_path, name):
    system = System(write_files(tmp_path, jetson_rails()))
    sensor = sensor_of(resolve_rig("host-hwmon", {"sensor": name}), system)
    assert polled(sensor, 1).power_w == pytest.approx(4.0) and "rail VDD_CPU_CV" in sensor.boundary


def test_acpis_power_meter_is_found_a_level_down(tmp_path):
    files = {"name": "power_meter", "power1_average": 142_000_000, "power1_average_interval": 2000}
    write_files(tmp_path / HWMON / "device", files)
    sensor = sensor_of(resolve_rig("host-hwmon", {"sensor": "power_meter"}), System(tmp_path))
    assert sensor.period_s == 2 and polled(sensor, 5).power_w == pytest.approx(142)
    write_files(tmp_path / HWMON / "device", {"power1_average_interval": 300_000})
    with pytest.raises(OpjouleError, match="one result in 300 s"):
        sensor_of(resolve_rig("host-hwmon"), System(tmp_path))


@pytest.mark.parametrize("name", ["pi4", "host-hwmon"])
def test_hwmon_with_a_wrong_shunt_is_refused_on_a_pi(command, sysfs, name):
    """A module with 0.1 Ω, whose driver has been told 2 mΩ."""
    readings = {f"{HWMON}/curr1_input": 27200, f"{HWMON}/power1_input": 138_700_000}
    write_files(sysfs, readings | {"firmware/devicetree/base/model": "Raspberry Pi 4 Model B"})
    settings = [f"sysfs={sysfs}", "meter=hwmon", "logger_core=null", "inference_core=null"]
    done = command("doctor", "--rig", name, *(f"--set={setting}" for setting in settings))
    assert done.returncode == 1 and "27.2 A is too much for this board" in done.stdout


@pytest.mark.parametrize(
    ("milliamps", "millivolts", "reason"),
    [
        (-600, 5100, "swapped_leads"),
        (2, 5100, "no_power"),
        (600, 0, "no_power"),
        (600, 4400, "under_voltage"),
        (40950, 5100, "saturation"),
    ],
)
def test_hwmon_gets_the_checks_of_the_bus(sysfs, milliamps, millivolts, reason):
    readings = {"curr1_input": milliamps, "in1_input": millivolts}
    write_files(sysfs / HWMON, readings | {"power1_input": abs(milliamps) * millivolts})
    rig = resolve_rig("pi4", {"meter": "hwmon"})
    samples = polled(sensor_of(rig, System(sysfs)), 1)
    assert reason in [fault.reason for fault in sample_faults(samples, 0.035, rig, Validity())]


def test_acpis_meter_is_one_rail_and_may_repeat_its_whole_watts(tmp_path):
    files = {"name": "power_meter", "power1_average": 142_000_000, "power1_average_interval": 1000}
    for folder in (HWMON, f"{HWMON}/device"):
        write_files(tmp_path / folder, files)
    rig = resolve_rig("host-hwmon")
    samples = polled(sensor_of(rig, System(tmp_path)), 5)
    assert not list(sample_faults(samples, 1, rig, Validity(stuck_s=20)))


def test_an_ina3221_that_no_device_tree_describes_has_its_shunt_checked(tmp_path):
    files = {name: text for name, text in jetson_rails().items() if "label" not in name}
    system = System(write_files(tmp_path, files | {f"{HWMON}/shunt2_resistor": 10000}))
    with pytest.raises(OpjouleError, match=r"echo 100000 .*shunt2_resistor"):
        sensor_of(resolve_rig("host-hwmon", {"sensor": "hwmon1:2", "shunt_ohm": 0.1}), system)


def test_a_sensor_too_slow_for_the_default_window_stops_and_names_one(sysfs, caplog):
    settings = {"sysfs": str(sysfs), "meter": "own"}
    meter = SimpleNamespace(period_s=1.0, start=list, stop=lambda: Samples(np.ones(4), np.ones(4)))

    def begin(**changes):
        instruments = Instruments(resolve_rig("host", settings, changes), meter)
        instruments.clock = VirtualClock()
        require_ready(instruments)

    with pytest.raises(OpjouleError, match="--window 100"):
        begin()
    begin(window_s=10)
    assert "only 10 of this meter's samples" in caplog.text


def test_several_sockets_need_the_core_and_its_package(sysfs):
    other = "class/powercap/intel-rapl:1"
    write_files(sysfs, {f"{other}/name": "package-1", f"{other}/energy_uj": 0})
    core, zone = {"inference_core": 0}, {"sensor": "package-0"}
    for changes in ({}, core, zone):
        with pytest.raises(OpjouleError, match="several CPU packages"):
            sensor_of(resolve_rig("host-rapl", changes), System(sysfs))
    assert "package-0" in sensor_of(resolve_rig("host-rapl", core, zone), System(sysfs)).boundary
