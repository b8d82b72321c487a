import os
import signal
import subprocess
import sys

import pytest

from opjoule.bench.board import Board
from opjoule.bench.machine import hardware, machine_id
from opjoule.bench.rigs import resolve_rig
from opjoule.bench.sim.pi import SimulatedPi
from opjoule.bench.sim.world import VirtualClock, World
from opjoule.bench.system import Linux
from opjoule.common.errors import OpjouleError
from tests.bench.rigs import CPUFREQ, pi_files, start_opjoule, wait_until_started, write_files
from tests.conftest import ROOT

SETTINGS = ["scaling_governor", "scaling_min_freq", "scaling_max_freq"]
VCGENCMD = """#!/bin/sh
case $1 in get_throttled) echo throttled=0x50000;; *) echo 'frequency(48)=1800404352';; esac"""


def pi_board(system, **changes):
    return Board(resolve_rig("pi4", {"inference_core": 0}, changes), system, VirtualClock())


def clock_settings(system):
    return [system.read(f"{CPUFREQ}/{name}") for name in SETTINGS]


@pytest.fixture
def path_with_vcgencmd(tmp_path):
    write_files(tmp_path / "bin", {"vcgencmd": VCGENCMD})
    (tmp_path / "bin/vcgencmd").chmod(0o755)
    return f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}"


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_the_clock_is_held_and_then_put_back(freeze, tmp_path, path_with_vcgencmd, ending):
    system = Linux(pi_files(tmp_path / "sys"))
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
    system = SimulatedPi(World(resolve_rig("sim-pi4"), 0))
    for limit in ("max", "min"):
        system.write(f"{CPUFREQ}/scaling_{limit}_freq", start_khz)
    with pi_board(system, frequency_hz=1.5e9).tuned():
        assert clock_settings(system) == ["performance", "1500000", "1500000"]
    assert clock_settings(system) == ["ondemand", start_khz, start_khz]


def test_a_setting_that_does_not_stick_is_refused_and_the_rest_undone(tmp_path):
    class Capped(Linux):
        def write(self, name, text):
            super().write(name, "1500000" if text == "1800000" else text)

    system = Capped(pi_files(tmp_path))
    with pytest.raises(OpjouleError, match="reads 1500000 after 1800000"), pi_board(system).tuned():
        pass
    assert clock_settings(system) == ["ondemand", "600000", "1500000"]


def test_a_second_signal_cannot_cut_the_restoring_short():
    script = (
        "import signal; from opjoule.cli import main; from opjoule.study import measuring\n"
        "def hang_up(*_, **__):\n"
        "    try: signal.raise_signal(signal.SIGHUP)\n"
        "    finally: signal.raise_signal(signal.SIGHUP); print('restored')\n"
        "signal.signal(signal.SIGHUP, signal.SIG_DFL); measuring.measure = hang_up\n"
        "raise SystemExit(main(['measure', '--rig', 'pi4']))"
    )
    env = os.environ | {"PYTHONPATH": str(ROOT / "src")}
    done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (130, "restored\n")


def test_cores_with_separate_clocks_need_the_inferences_pinned(tmp_path):
    policies = {f"devices/system/cpu/cpufreq/policy{core}/related_cpus": core for core in (0, 1)}
    system = Linux(write_files(pi_files(tmp_path), policies))
    with pytest.raises(OpjouleError, match="--set inference_core=N"):
        pi_board(system, inference_core=None).changes()
    assert "performance" in pi_board(system).changes().values()
    assert not pi_board(system, inference_core=None, governor=None, frequency_hz=None).changes()


def test_a_slower_board_is_a_declared_departure(tmp_path):
    system = Linux(pi_files(tmp_path, cpuinfo_max_freq=1500000))
    with pytest.raises(OpjouleError, match=r"arm_boost=1.*--set frequency_hz=1500000e3"):
        pi_board(system).changes()
    assert "1500000" in pi_board(system, frequency_hz="1500000e3").changes().values()


def test_a_pi_gives_its_real_clock_and_not_the_requested(tmp_path, monkeypatch, path_with_vcgencmd):
    system = Linux(pi_files(tmp_path / "sys", scaling_cur_freq=1500000))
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
        return Linux(write_files(tmp_path / serial, files))

    assert machine_id(board("1000a")) == machine_id(board("1000a")) != machine_id(board("1000b"))
    facts = hardware(board("1000a"))
    assert (facts["board"], facts["radios"]) == ("Raspberry Pi 4 Model B Rev 1.4", "wlan off")


def test_a_virtual_machine_on_another_processor_is_another_machine(tmp_path):
    def proc(family):
        cpuinfo = f"cpu family\t: {family}\nmodel\t\t: 1\nmodel name\t: AMD EPYC\n"
        return Linux(write_files(tmp_path / str(family), {"cpuinfo": cpuinfo}))

    system = Linux(tmp_path)
    assert machine_id(system, proc(25)) != machine_id(system, proc(26))
    assert hardware(system, proc(25))["cpu"] == "AMD EPYC, family 25, model 1"
