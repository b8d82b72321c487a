"""First contact with real boards, on system files laid out as the kernel documents them."""

import os
import platform
import signal
import subprocess
import sys
from dataclasses import replace

import pytest

from opjoule.bench.instruments import Instruments
from opjoule.bench.presets import PRESETS
from opjoule.bench.rigs import resolve_rig
from opjoule.bench.sim.pi import SimulatedPi
from opjoule.bench.sim.simulation import Simulation
from opjoule.bench.system import System, busy_cores, hardware, machine_id
from opjoule.bench.thresholds import Validity
from opjoule.campaign import validity
from opjoule.campaign.doctor import require_ready
from opjoule.campaign.measure import open_rig
from opjoule.cli import main
from opjoule.common.errors import OpjouleError
from tests.bench.rigs import (
    CPUFREQ,
    findings_of,
    host_of,
    pi_files,
    start_opjoule,
    wait_until_started,
    write_files,
)

RULES = Validity()
MODEL, WORD = "firmware/devicetree/base/model", "devices/platform/soc/soc:firmware/get_throttled"
ZONES, VOLT = "class/thermal/thermal_zone", "class/hwmon/hwmon1"
CASE_ZONE = {f"{ZONES}0/type": "acpitz", f"{ZONES}0/temp": 27800}


@pytest.fixture(autouse=True)
def _no_vcgencmd(monkeypatch):
    monkeypatch.setenv("PATH", "")


def board(folder, name="host", files=None, **changes):
    rig = resolve_rig(name, {"inference_core": 0}, changes)
    return rig.board.open(host_of(rig, System(write_files(folder, files or {}))))


def pi(folder, files):
    return board(pi_files(folder, cpuinfo_cur_freq=1800000), "pi4", files)


@pytest.mark.parametrize(
    "processor",
    [
        {f"{ZONES}10/type": "x86_pkg_temp", f"{ZONES}10/temp": 99000},
        {f"{ZONES}1/type": "CPU-therm", f"{ZONES}1/temp": 99000},
        {"class/hwmon/hwmon2/name": "k10temp", "class/hwmon/hwmon2/temp1_input": 99000},
    ],
)
def test_the_processors_heat_counts_on_every_linux_board(tmp_path, processor):
    disk = {"class/hwmon/hwmon0/name": "nvme", "class/hwmon/hwmon0/temp1_input": 105000}
    computer = board(tmp_path, files=CASE_ZONE | disk | processor)
    state = computer.state()
    assert state.temperature_c == 99
    (fault,) = validity.board_faults(computer, [state], resolve_rig("host"), RULES)
    assert fault.reason == "throttling" and "99 °C" in fault.detail
    assert not list(
        validity.board_faults(
            computer, [state], resolve_rig("host"), Validity(max_temperature_c=100)
        )
    )
    assert ("fail", "heat") in [finding[:2] for finding in computer.checks(RULES)]


@pytest.mark.parametrize(
    ("model", "rig", "preset"),
    [
        ("Raspberry Pi 5 Model B Rev 1.0", "pi4", "pi5"),
        ("Raspberry Pi Zero 2 W Rev 1.0", "pi4", "pi-zero2w"),
        ("Raspberry Pi 4 Model B Rev 1.4", "pi5", "pi4"),
    ],
)
def test_a_preset_for_another_pi_names_the_board_and_its_own(command, tmp_path, model, rig, preset):
    sysfs = write_files(pi_files(tmp_path / "sys"), {MODEL: f"{model}\0"})
    flags = ["--rig", rig, "--set", f"sysfs={sysfs}"]
    for done in command("doctor", *flags), command("measure", *flags, "--calibration"):
        said = done.stdout + done.stderr
        assert done.returncode == 1 and model in said and f"--rig {preset}`" in said
    board(sysfs, preset).check_model()


def test_a_pi_without_a_preset_is_named_and_may_go_on(tmp_path):
    computer = pi(tmp_path, {MODEL: "Raspberry Pi 400 Rev 1.1\0", WORD: 0})
    computer.check_model()
    (doubt,) = computer.warnings()
    assert "Raspberry Pi 400" in doubt.text and "no preset" in doubt.text


@pytest.mark.parametrize("name", [name for name in PRESETS if name.startswith("sim-")])
def test_each_preset_takes_its_own_idle_current_and_no_fivefold_mistake(name):
    def verdicts(factor):
        idle_a = factor * resolve_rig(name).sim.idle_current_a
        findings = findings_of(resolve_rig(name, {"sim": {"idle_current_a": idle_a}}))
        return [f.level for f in findings if f.level == "fail" or "shunt_ohm to its" in f.text]

    assert verdicts(1) == [] and verdicts(5) == verdicts(1 / 5) == ["fail"]


def test_a_campaign_is_refused_at_five_times_a_zeros_idle_current():
    rig = resolve_rig("sim-pi-zero2w", {"sim": {"idle_current_a": 5 * 0.12}})
    with open_rig(rig, 0) as instruments, pytest.raises(OpjouleError, match="R010"):
        require_ready(instruments)


def test_history_from_boot_degrades_detection_and_the_kernels_alarm_stands_in(tmp_path):
    alarm = f"{VOLT}/in0_lcrit_alarm"
    computer = pi(tmp_path, {WORD: 50000, f"{VOLT}/name": "rpi_volt", alarm: 0})
    doubts = [doubt.text for doubt in computer.warnings()]
    assert all("degraded" in text and "reboot" in text for text in doubts) and len(doubts) == 2
    assert "kernel's alarm" in doubts[0]
    calm = replace(computer.state(), governor="performance")
    assert computer.throttled([calm, calm]) is None

    write_files(tmp_path, {alarm: 1})
    states = [calm, replace(computer.state(), governor="performance")]
    (fault,) = validity.board_faults(computer, states, resolve_rig("pi4"), RULES)
    assert fault.reason == "under_voltage" and computer.throttled(states)
    assert ("fail", "under-voltage") in [finding[:2] for finding in computer.checks(RULES)]


def test_a_clean_history_leaves_no_doubt(tmp_path):
    computer = pi(tmp_path, {WORD: 0})
    assert computer.throttled([computer.state()] * 2) is False and not list(computer.warnings())


def test_busy_cores_come_from_the_kernels_counters(tmp_path):
    readings = iter(
        [
            "cpu  0 0 0 0\ncpu0 100 0 0 900 0 0 0 0 0 0\ncpu1 0 0 0 1000 0 0 0 0 0 0",
            "cpu  0 0 0 0\ncpu0 120 0 0 900 0 0 0 5 20 0\ncpu1 5 0 0 1015 5 0 0 0 0 0",
        ]
    )

    class Proc(System):
        def read(self, name):
            return next(readings)

    assert busy_cores(Proc(tmp_path)) == pytest.approx(1.2)


@pytest.mark.slow
def test_doctor_says_that_the_machine_is_busy(command, monkeypatch):
    with subprocess.Popen(
        [sys.executable, "-c", "print(flush=True)\nwhile 1: pass"], stdout=-1
    ) as job:
        job.stdout.readline()
        busy = command("doctor", "--rig", "host", "--set", "validity.max_temperature_c=200")
        job.kill()
    assert busy.returncode == 0 and "The machine is busy" in busy.stdout
    monkeypatch.setattr("opjoule.bench.boards.linux.busy_cores", lambda: 0.1)
    assert "busy" not in command("doctor", "--rig", "host").stdout


def test_a_computer_without_linuxs_files_or_calls(tmp_path, monkeypatch):
    """As macOS, and then as Windows."""
    absent = System(tmp_path / "absent")
    monkeypatch.setattr(os, "getloadavg", lambda: (2.5, 0, 0))
    assert busy_cores(absent) == 2.5
    assert not hardware(absent, absent).keys() & {"radios", "usb", "board"}
    for call in ("getloadavg", "sched_setaffinity"):
        monkeypatch.delattr(os, call)
    monkeypatch.setitem(sys.modules, "smbus2", None)
    assert busy_cores(absent) is None
    parts = Instruments(resolve_rig("host", {"sysfs": str(absent.root), "inference_core": 0}))
    assert parts.board.state().temperature_c is None
    with pytest.raises(OpjouleError, match="--set inference_core=null"):
        _ = parts.target


def test_a_mac_stays_one_machine_when_its_network_renames_it(tmp_path, monkeypatch):
    def mac(uuid):
        class Mac(System):
            def run(self, *command):
                return {"ioreg": f'  "IOPlatformUUID" = "{uuid}"', "sysctl": "Apple M2"}[command[0]]

        return [Mac(tmp_path)] * 3

    at_home = machine_id(*mac("4C4C-1"))
    monkeypatch.setattr(platform, "node", lambda: "dhcp-17")
    assert machine_id(*mac("4C4C-1")) == at_home != machine_id(*mac("4C4C-2"))
    assert hardware(*mac("4C4C-1")[:2])["cpu"] == "Apple M2"


def test_a_hot_laptop_is_told_a_way_out_that_a_freeze_allows(tmp_path):
    hot = {f"{ZONES}1/type": "x86_pkg_temp", f"{ZONES}1/temp": 91000}
    computer = board(tmp_path, files=hot)
    states = [computer.state()]
    (fault,) = validity.board_faults(computer, states, resolve_rig("host"), RULES)
    assert "--set max_temperature_c=100" in fault.detail
    laptop = resolve_rig("host", {"max_temperature_c": "100"})
    assert not list(
        validity.board_faults(laptop.board.open(host_of(laptop)), states, laptop, RULES)
    )
    assert laptop.physical() == resolve_rig("host").physical()


SETTINGS = ["scaling_governor", "scaling_min_freq", "scaling_max_freq"]
VCGENCMD = """#!/bin/sh
case $1 in get_throttled) echo throttled=0x50000;; *) echo 'frequency(48)=1800404352';; esac"""


def pi_board(system, **changes):
    rig = resolve_rig("pi4", {"inference_core": 0}, changes)
    return rig.board.open(host_of(rig, system))


def clock_settings(system):
    return [system.read(f"{CPUFREQ}/{name}") for name in SETTINGS]


@pytest.fixture
def path_with_vcgencmd(tmp_path):
    write_files(tmp_path / "bin", {"vcgencmd": VCGENCMD})
    (tmp_path / "bin/vcgencmd").chmod(0o755)
    return f"{tmp_path / 'bin'}{os.pathsep}{os.defpath}"


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP])
def test_the_clock_is_held_and_then_put_back(freeze, tmp_path, path_with_vcgencmd, ending):
    system = System(pi_files(tmp_path / "sys"))
    settings = [f"sysfs={system.root}", "meter=none", "inference_core=null"]
    with start_opjoule(
        *("measure", "--rig", "pi4", "--freeze", freeze.folder, "--out", tmp_path / "out"),
        *("--window", 60, *(word for setting in settings for word in ("--set", setting))),
        env={"PATH": path_with_vcgencmd},
        preexec_fn=lambda: signal.signal(ending, signal.SIG_DFL),  # a test runner may ignore it
    ) as process:
        try:
            wait_until_started(process)
            held = clock_settings(system)
        finally:
            process.send_signal(ending)
        assert "Interrupted" in process.stderr.read()
    assert held == ["performance", "1800000", "1800000"]
    assert clock_settings(system) == ["ondemand", "600000", "1500000"]


@pytest.mark.parametrize("start_khz", ["600000", "1800000"])
def test_the_limits_never_cross(start_khz):
    system = SimulatedPi(Simulation(resolve_rig("sim-pi4"), 0))
    for limit in ("max", "min"):
        system.write(f"{CPUFREQ}/scaling_{limit}_freq", start_khz)
    with pi_board(system, frequency_hz=1.5e9).tuned():
        assert clock_settings(system) == ["performance", "1500000", "1500000"]
    assert clock_settings(system) == ["ondemand", start_khz, start_khz]


def test_a_setting_that_does_not_stick_is_refused_and_the_rest_undone(tmp_path):
    class Capped(System):
        def write(self, name, text):
            super().write(name, "1500000" if text == "1800000" else text)

    system = Capped(pi_files(tmp_path))
    with pytest.raises(OpjouleError, match="reads 1500000 after 1800000"), pi_board(system).tuned():
        pass
    assert clock_settings(system) == ["ondemand", "600000", "1500000"]


def test_a_second_signal_cannot_cut_the_restoring_short(monkeypatch):
    def hang_up(*_, **__):
        try:
            signal.raise_signal(signal.SIGHUP)
        finally:
            signal.raise_signal(signal.SIGHUP)
            restored.append(True)

    endings, restored = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP), []
    monkeypatch.setattr("opjoule.api.measuring.measure", hang_up)
    before = [signal.signal(ending, signal.SIG_DFL) for ending in endings]
    try:
        assert main(["measure", "--rig", "pi4"]) == 130 and restored
    finally:
        for ending, handler in zip(endings, before, strict=True):
            signal.signal(ending, handler)


def test_cores_with_separate_clocks_need_the_inferences_pinned(tmp_path):
    policies = {f"devices/system/cpu/cpufreq/policy{core}/related_cpus": core for core in (0, 1)}
    system = System(write_files(pi_files(tmp_path), policies))
    with pytest.raises(OpjouleError, match="--set inference_core=N"):
        pi_board(system, inference_core=None).changes()
    assert "performance" in pi_board(system).changes().values()
    assert not pi_board(system, inference_core=None, governor=None, frequency_hz=None).changes()


def test_a_slower_board_is_a_declared_departure(tmp_path):
    system = System(pi_files(tmp_path, cpuinfo_max_freq=1500000))
    with pytest.raises(OpjouleError, match=r"arm_boost=1.*--set frequency_hz=1500000e3"):
        pi_board(system).changes()
    assert "1500000" in pi_board(system, frequency_hz="1500000e3").changes().values()


def test_a_pi_gives_its_real_clock_and_not_the_requested(tmp_path, monkeypatch, path_with_vcgencmd):
    system = System(pi_files(tmp_path / "sys", scaling_cur_freq=1500000))
    monkeypatch.setenv("PATH", "")
    with pytest.raises(OpjouleError, match="usermod -aG video"):
        pi_board(system).check_readable()
    firmware = {"devices/platform/soc/soc:firmware/get_throttled": 50005}
    write_files(system.root, firmware | {f"{CPUFREQ}/cpuinfo_cur_freq": 600000})
    state = pi_board(system).state()
    assert (state.frequency_hz, state.throttle_word, state.temperature_c) == (6e8, 0x50005, 51.121)
    monkeypatch.setenv("PATH", path_with_vcgencmd)
    state = pi_board(system).state()
    assert (state.frequency_hz, state.throttle_word) == (1800404352, 0x50000)


def test_boards_with_copies_of_one_card_are_different_machines(tmp_path):
    def board(serial):
        files = {
            "firmware/devicetree/base/serial-number": f"{serial}\0",
            "firmware/devicetree/base/model": "Raspberry Pi 4 Model B Rev 1.4\0",
            "class/rfkill/rfkill0/type": "wlan",
            "class/rfkill/rfkill0/state": 0,
        }
        return System(write_files(tmp_path / serial, files))

    assert machine_id(board("1000a")) == machine_id(board("1000a")) != machine_id(board("1000b"))
    facts = hardware(board("1000a"))
    assert (facts["board"], facts["radios"]) == ("Raspberry Pi 4 Model B Rev 1.4", "wlan off")


def test_a_virtual_machine_on_another_processor_is_another_machine(tmp_path):
    def proc(family):
        cpuinfo = f"cpu family\t: {family}\nmodel\t\t: 1\nmodel name\t: AMD EPYC\n"
        return System(write_files(tmp_path / str(family), {"cpuinfo": cpuinfo}))

    system = System(tmp_path)
    assert machine_id(system, proc(25)) != machine_id(system, proc(26))
    assert hardware(system, proc(25))["cpu"] == "AMD EPYC, family 25, model 1"
