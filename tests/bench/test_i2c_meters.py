"""What must hold for every chip on an I²C bus. A chip that enters the table is tested here too."""

import errno
from itertools import permutations

import pytest
from smbus2 import smbus2

from opjoule.api.measuring import zero
from opjoule.bench.faults import Fault
from opjoule.bench.meters.i2c import ChipSensor, I2cSettings, Registers
from opjoule.bench.meters.logger import poll_until
from opjoule.bench.rigs import METERS, resolve_rig
from opjoule.bench.settings import SimSettings
from opjoule.bench.sim.monitors import CHIPS as MONITORS
from opjoule.bench.sim.simulation import VirtualClock
from opjoule.bench.thresholds import Validity
from opjoule.campaign.doctor import require_ready
from opjoule.campaign.measure import open_rig
from opjoule.campaign.trial import TrialRunner
from opjoule.campaign.validity import wiring_faults
from opjoule.common.tables import read_own_table
from tests.bench.rigs import NoNoise, findings_of, host_of, quick_sim, run_freeze

CHIPS = [name for name in METERS if issubclass(METERS[name], I2cSettings)]
every_chip = pytest.mark.parametrize("meter", CHIPS)


class Wired:
    """A noiseless chip on a steady load, with the real driver in front of it."""

    def __init__(self, meter, amperes=0.6, volts=5.0, stretch=1.0, **settings):
        self.rig, self.clock = resolve_rig("pi4", {"meter": meter}, settings), VirtualClock()
        self.settings = self.rig.meter
        sim, ohm = (
            SimSettings(offset_a=0, conversion_stretch=stretch),
            self.settings.limits.shunt_ohm,
        )
        simulation = MONITORS[self.settings.chip]
        self.chip = simulation(self.clock, lambda *_: (amperes, volts), ohm, sim, NoNoise())
        self.registers = Registers(self.chip, 0x40)

    def logged(self, seconds, bus=None, meanwhile=lambda: None):
        sensor = ChipSensor(self.settings, host_of(self.rig), lambda: bus or self.chip, 0.002)
        sensor.begin()
        meanwhile()
        end_s = self.clock.now_s + seconds
        return poll_until(lambda: self.clock.now_s >= end_s, sensor, self.clock)


def test_the_ina219s_worked_example():
    """SBOS448, "Configure/Measure/Calculate Example": 10 A at 11.98 V through 2 mΩ."""
    wired = Wired("ina219", 10, 11.98, shunt_ohm=0.002, shunt_range_mv=40)
    wired.registers.write(0, 0x019F)
    wired.registers.write(5, 0x5000)
    wired.clock.sleep(0.01)
    assert [wired.registers.value(at) for at in (1, 4, 3, 2)] == [0x07D0, 0x2710, 0x1766, 0x5D98]
    assert wired.logged(0.05).power_w == pytest.approx(119.8)
    assert wired.chip.registers[0] == 0b0010_0001_1110_0111  # 32 V, 40 mV, 12 bits, 16 samples


def test_the_ina260s_worked_example():
    """SBOS656, as another driver's tests quote it: 12.5 A at 11.98 V."""
    wired = Wired("ina260", 12.5, 11.98)
    wired.clock.sleep(0.01)
    assert [wired.registers.value(at) for at in range(4)] == [0x6127, 0x2710, 0x2570, 0x3A7F]
    assert wired.logged(0.05).power_w == pytest.approx(149.75)


def test_the_ina228s_worked_example():
    """Table 8-4 of SLYS023A, for its SPI twin, the INA229: 6 A at 48 V through 16.2 mΩ."""
    wired = Wired("ina228", 6, 48, shunt_ohm=0.0162)
    wired.registers.write(2, 4050)
    wired.clock.sleep(0.01)
    assert [wired.registers.value(at, 3) >> 4 for at in (4, 5, 7)] == [311040, 245760, 314572]
    assert wired.registers.value(8, 3) == pytest.approx(4718604, rel=1e-5)
    assert wired.logged(0.05).power_w == pytest.approx(288)


def test_the_ina228s_narrow_range_reads_a_sleeping_microcontroller():
    samples = Wired("ina228", 80e-6, shunt_ohm=0.1, shunt_range_mv=40.96).logged(0.05)
    assert set(samples.raw["shunt_register"]) == {102}  # of 78.125 nV
    assert samples.current_a == pytest.approx(80e-6, rel=0.005) and not [*wiring_faults(samples)]


@every_chip
def test_real_smbus2_keeps_the_chips_byte_order_and_sign(meter, monkeypatch):
    """Only the kernel's ioctl is stood in for."""
    wired = Wired(meter, -0.6, 5)

    def ioctl(_descriptor, request, message):
        if request == smbus2.I2C_SMBUS:
            assert message.size == smbus2.I2C_SMBUS_I2C_BLOCK_DATA
            block, register = message.data.contents.block, message.command
            data = slice(1, block[0] + 1)
            if message.read_write == smbus2.I2C_SMBUS_READ:
                block[data] = wired.chip.read_i2c_block_data(0x40, register, block[0])
            else:
                wired.chip.write_i2c_block_data(0x40, register, block[data])

    monkeypatch.setattr(smbus2, "ioctl", ioctl)
    power_w = wired.logged(0.05, smbus2.SMBus()).power_w
    assert len(power_w) == 5 and power_w == pytest.approx(-3.0)


@every_chip
@pytest.mark.parametrize("stretch", [1.0, 1.1])
def test_each_result_is_one_sample_at_whatever_rate_the_chip_runs(meter, stretch):
    wired = Wired(meter, stretch=stretch)
    samples = wired.logged(3)
    assert len(samples.time_s) == pytest.approx(3 / wired.settings.period_s / stretch, abs=1.5)
    assert not samples.faults


@pytest.mark.parametrize(("meter", "fitted"), list(permutations(CHIPS, 2)))
def test_another_chip_is_named_and_never_written_to(meter, fitted):
    other = Wired(fitted)
    other.chip.write_i2c_block_data = None
    with pytest.raises(Fault, match=f"an {fitted.upper()}: .*--set meter={fitted}") as refusal:
        Wired(meter).logged(0.05, other.chip)
    assert refusal.value.reason == "other_chip"


@every_chip
@pytest.mark.parametrize(
    "registers", [{}, {0: 0x1104, 2: 0xE2E4, 5: 0xE000}, {0: 0x1234, 2: 0x8000, 5: 0x8583}]
)
def test_a_device_that_is_no_monitor_is_refused(meter, registers):
    """One that reads as nothing, and two with words that no INA219 holds."""

    class Stranger:
        def read_i2c_block_data(self, _address, register, length):
            return list(registers.get(register, 0).to_bytes(length))

    with pytest.raises(Fault, match=f"is not an {meter.upper()}. Fit one"):
        Wired(meter).logged(0.05, Stranger())


@every_chip
def test_a_chip_that_is_elsewhere_or_held_by_the_kernel(meter):
    class Held:
        def read_i2c_block_data(self, *_):
            raise OSError(errno.EBUSY, "Device or resource busy")

    wired = Wired(meter)
    with pytest.raises(Fault, match=f"modprobe -r {wired.settings.linux_driver}"):
        wired.logged(0.05, Held())
    wired.chip.address = 0x44
    with pytest.raises(Fault, match="--set i2c_address=0x44"):
        wired.logged(0.05)


@pytest.mark.parametrize(
    ("meter", "amperes", "volts", "register", "value"),
    [
        ("ina226", 30, 5, 5, 0x7FFF),
        ("ina219", 3, 5, 5, 0xFFFE),
        ("ina228", 3, 5, 2, 1),
        ("ina260", 14, 35, 7, 0x7FFF),
    ],
)
def test_the_overflow_flag_is_a_fault(meter, amperes, volts, register, value):
    wired = Wired(meter, amperes, volts)
    samples = wired.logged(0.05, meanwhile=lambda: wired.registers.write(register, value))
    assert "saturation" in [fault.reason for fault in samples.faults]


@every_chip
@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("no_chip", "no_chip"),
        ("other_chip", "other_chip"),
        ("swapped_leads", "swapped_leads"),
        ("read_errors", "read_errors"),
        ("chip_reset", "meter_reset"),
        ("stuck", "stuck"),
        ("saturation", "saturation"),
        ("gaps", "gaps"),
        ("dead_logger", "dead_logger"),
    ],
)
@pytest.mark.slow
def test_each_fault_spoils_its_trial_by_name_and_spares_the_next(meter, fault, reason):
    rig = quick_sim(
        meter=meter, window_s=0.3, idle_s=0.2, sim={"fault": fault, "fault_trials": [1]}
    )
    with open_rig(rig, 0) as instruments, instruments.board.tuned():
        require_ready(instruments)
        spoilt, sound = (TrialRunner(instruments, Validity()).trial(None).row for _ in range(2))
    assert reason in spoilt["reason"].split() and "net_power_w" not in spoilt
    assert sound["status"] == "ok"


@every_chip
@pytest.mark.parametrize(
    ("changes", "level", "words"),
    [
        ({}, "ok", "steps, and the range ends"),
        ({"sim": {"fault": "no_chip"}}, "fail", "VCC, GND, SDA and SCL"),
        ({"sim": {"fault": "swapped_leads"}}, "fail", "Swap the leads"),
        ({"sim": {"idle_current_a": 0, "wander_a": 0}}, "fail", "bypass"),
        ({"sim": {"supply_v": 4.5}}, "fail", "The supply fell"),
        ({"sim": {"idle_current_a": 5 * 0.35}}, "fail", "too much for this board"),
        ({"sim": {"idle_current_a": 0.55 / 5}}, "fail", "too little for this board"),
        ({"peak_current_a": 50}, "fail", "clips at"),
    ],
)
def test_doctor_names_the_fault(meter, changes, level, words):
    findings = findings_of(resolve_rig("sim-pi4", {"meter": meter}, changes))
    assert [finding.level for finding in findings if words in finding.text] == [level], findings


@every_chip
@pytest.mark.slow
def test_zero_and_a_known_load_are_judged_by_the_chips_own_limits(meter):
    def reading(load_ohm=None, **sim):
        settings = {"meter": meter, "sim": {"noise_a": 1e-3} | sim}
        return zero("sim-pi4", settings=settings, repeats=1, samples=400, load_ohm=load_ohm)[1]

    limit_a = resolve_rig("pi4", {"meter": meter}).meter.limits.offset_a
    assert reading(offset_a=0.5 * limit_a, noise_a=limit_a / 5).passed
    assert not reading(offset_a=1.5 * limit_a, noise_a=limit_a / 5).passed
    assert reading(10).passed
    assert reading(10, gain_error=0.05).gain_error == pytest.approx(0.05, abs=2e-3)


@every_chip
@pytest.mark.slow
def test_net_energy_is_within_one_percent_of_the_planted_truth(meter, freeze, tmp_path):
    rig = quick_sim(meter=meter, window_s=4, idle_s=2, repetitions=1, precisions=["int8"])
    campaign = run_freeze(freeze, rig, tmp_path)
    assert meter.upper() in campaign.manifest.hardware["meter"]
    planted_j = read_own_table(campaign.folder / "truth.csv").set_index("model").energy_j
    assert (campaign.trials.set_index("model").energy_j / planted_j - 1).abs().median() < 0.01
