"""The real HEX under simavr, with a simulated INA226, read by the real meter."""

import json
import random
import subprocess
from contextlib import closing
from functools import partial

import numpy as np
import pytest

from opjoule.bench.faults import Fault
from opjoule.bench.instruments import Instruments
from opjoule.bench.interfaces import Window
from opjoule.bench.link.messages import NANO_BAUD
from opjoule.bench.link.port import SerialPort
from opjoule.bench.meters.nano import NanoMeter
from opjoule.bench.rigs import resolve_rig
from opjoule.campaign.recording import window_edges
from opjoule.common.errors import OpjouleError
from opjoule.traces.integration import net_energy_j
from opjoule.traces.trace import Trace
from tests.firmware.devices import PATIENT, serial_target, start_nano

pytestmark = pytest.mark.slow
STEP_A = 25e-6  # of the shunt register, on 0.1 Ω


@pytest.fixture
def nano(nano_bench, nano_hex):
    return partial(start_nano, nano_bench, nano_hex)


def meter_on(device):
    rig = resolve_rig("esp32s3", PATIENT)
    port = partial(SerialPort, device.port, NANO_BAUD, "--port")
    return closing(NanoMeter(rig.meter, Instruments(rig).host, port))


def record(meter, seconds):
    """At least that long by the Nano's clock, however fast or slowly simavr runs."""
    meter._await_coverage(seconds)
    return meter.stop()


def test_it_serves_the_zero_command_with_negative_readings(nano, opjoule, tmp_path):
    with nano(idle_steps=-2.8) as device:
        flags = ["--meter-port", device.port, "--repeats", 2, "--samples", 100, "--json"]
        flags += [f"--set={key}={value}" for key, value in PATIENT.items()]
        done = opjoule("zero", "--rig", "esp32s3", *flags, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert found["mean_a"] == pytest.approx(-0.070e-3, abs=STEP_A / 40)
    assert (found["samples"], found["read_failures"], found["voltage_v"]) == (100, 0, 5.0)


def test_a_window_bounded_by_the_marker_while_the_clock_wraps(nano, nano_hex):
    symbols = subprocess.check_output(["avr-nm", nano_hex.with_suffix(".elf")], text=True)
    line = next(line for line in symbols.splitlines() if line.endswith("timer0_overflow_count"))
    # An overflow is 1,024 µs, so micros() wraps after 2²² of them: here, inside the window.
    timer = {"timer_address": int(line[:8], 16) & 0xFFFF, "timer_value": 2**22 - 300}
    with nano(idle_steps=1300, active_steps=2900, **timer) as device, meter_on(device) as meter:
        meter.start()
        assert 0.1e6 < 2**32 - meter._started_us < 0.6e6
        samples = record(meter, 1.0)
    time_s = samples.time_s
    columns = {"time_s": time_s, "marker": samples.marker, "edge_age_s": samples.edge_age_s}
    rise_s, fall_s = window_edges(Window(time_s[0], time_s[-1], marked=True), 0.0, columns)
    assert fall_s - rise_s == pytest.approx(0.5, abs=20e-6)
    assert (np.diff(samples.raw["sequence"]) == 1).all()
    assert np.diff(time_s[1:]) == pytest.approx(9.024e-3, abs=1e-3)
    trace = Trace(time_s[0], time_s[1:], samples.power_w[1:])
    idles = [(time_s[0], rise_s - 0.02), (fall_s + 0.02, time_s[-1])]
    expected_j = 1600 * STEP_A * 5.0 * 0.5
    # Each edge cuts one 9 ms mean, and can misplace a quarter of it.
    assert net_energy_j(trace, (rise_s, fall_s), idles) == pytest.approx(expected_j, rel=0.01)
    assert (samples.read_errors, list(samples.faults)) == (0, [])


def test_failed_reads_are_counted_and_never_become_samples(nano):
    with nano(idle_steps=1300, fail_every=997) as device, meter_on(device) as meter:
        meter.start()
        samples = record(meter, 1.0)
    assert samples.read_errors > 0
    assert set(samples.raw["shunt_register"]) == {1300}
    assert set(samples.raw["bus_register"]) == {4000}


def test_a_chip_that_falls_silent_is_told_from_a_silent_nano(nano):
    with nano(idle_steps=1300, dead_from_us=100_000) as device, meter_on(device) as meter:
        meter.start()
        samples = record(meter, 0.6)
    assert 10 <= len(samples.time_s) <= 13
    assert [fault.reason for fault in samples.faults] == ["read_errors"]


def test_a_chip_at_another_address_is_found(nano):
    with (
        nano(address=0x44) as device,
        meter_on(device) as meter,
        pytest.raises(Fault, match="An INA226 answers at 0x44") as fault,
    ):
        meter.start()
    assert fault.value.reason == "no_chip"


@pytest.mark.parametrize(("event", "reason"), [("reboot", "reboot"), ("unplug", "unplugged")])
def test_losing_the_nano_in_mid_recording_is_named(nano, event, reason):
    with nano(idle_steps=1300) as device, meter_on(device) as meter:
        meter.start()
        getattr(device, event)()
        with pytest.raises(Fault) as fault:
            record(meter, 3600)
        assert fault.value.reason == reason
        if event == "unplug":
            device.plug_in()
        meter.start()
        assert len(record(meter, 0.1).time_s) >= 10


def test_it_still_answers_after_noise(nano):
    noise = bytes(random.Random(0).choices(b"\xc0\xdb\xdc\xdd\x01\x10\x11\x12\x40\x00", k=1000))
    with nano(idle_steps=-7) as device:
        with closing(SerialPort(device.port, NANO_BAUD, "--port")) as port:
            port.write(noise)
        with meter_on(device) as meter:
            meter.start()
            assert set(record(meter, 0.1).raw["shunt_register"]) == {-7}


def test_the_nano_on_the_boards_port_is_named(nano):
    with nano() as device, pytest.raises(OpjouleError, match="runs opjoule-nano, not opjoule-run"):
        serial_target(device)
