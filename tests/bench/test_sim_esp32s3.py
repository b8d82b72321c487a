"""The real serial target and Nano meter, in front of the simulated board."""

from contextlib import closing

import numpy as np
import pytest

from opjoule.bench.doctor import examine
from opjoule.bench.instruments import Parts, record
from opjoule.bench.link.frames import FrameReader
from opjoule.bench.rigs import resolve_rig
from opjoule.bench.settings import Validity
from opjoule.bench.sim import esp32s3
from opjoule.bench.sim.inference import SimulatedInference
from opjoule.bench.sim.line import Hang, Reboot
from opjoule.bench.sim.nano import SimulatedNano
from opjoule.campaign.campaign import measure_freeze
from opjoule.cli.measure_summary import print_summary
from opjoule.common.errors import OpjouleError
from opjoule.common.tables import read_own_table
from opjoule.graph.tflite.builder import Network
from opjoule.records.campaign import open_campaign
from tests.bench.freezes import tiny_freeze
from tests.graph.tiny import tiny_model

SHORT = {"repetitions": 1, "window_s": 4, "idle_s": 1, "guard_s": 0.2}


@pytest.fixture(scope="module")
def freeze(tmp_path_factory):
    return tiny_freeze(tmp_path_factory.mktemp("freeze"))


@pytest.fixture
def measure(freeze, tmp_path, monkeypatch):
    """As on a machine without the TFLite Micro binding, which also spares starting it."""
    monkeypatch.setattr(Parts, "tflm", lambda parts: None)

    def run(settings=SHORT, **sim):
        rig = resolve_rig("sim-esp32s3", settings, {"sim": sim})
        return open_campaign(measure_freeze(freeze, rig, tmp_path, seed=1))

    return run


def errors(campaign):
    truth_j = read_own_table(campaign.folder / "truth.csv").set_index("model").energy_j
    valid = campaign.trials.query("status == 'ok'")
    return (valid.groupby("model").energy_j.median() / truth_j - 1).abs()


def test_the_command_recovers_the_planted_energies(opjoule, freeze, tmp_path):
    flags = ["--rig", "sim-esp32s3", "--freeze", freeze.folder, "--out", "c"]
    done = opjoule("measure", *flags, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "Simulated" in done.stdout
    campaign = open_campaign(tmp_path / "c")
    trials = campaign.trials
    assert (len(trials), set(trials.status), set(trials.precision)) == (10, {"ok"}, {"int8"})
    assert set(trials.placement) == {"arena=sram weights=psram inputs=psram"}
    assert campaign.manifest.hardware["memory"].startswith("276 KiB of sram")
    assert errors(campaign).lt(0.005).all()


@pytest.mark.parametrize("clock_error", [-0.008, 0.008])
def test_the_nanos_clock_error_stays_out_of_the_energy(measure, clock_error):
    quiet = {"noise_a": 50e-6, "wander_a": 0, "latency_jitter": 0}
    campaign = measure({"repetitions": 1}, meter_clock_error=clock_error, **quiet)
    assert set(campaign.trials.status) == set(campaign.shams.status) == {"ok"}
    assert errors(campaign).lt(0.001).all()


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("reboot", "reboot"),
        ("hang", "no_answer"),
        ("unplugged", "unplugged"),
        ("no_marker", "no_marker"),
        ("meter_clock", "clocks_disagree"),
        ("clock_off_target", "clock_off_target"),
        ("dead_logger", "reboot"),
        ("no_chip", "no_chip"),
        ("read_errors", "read_errors"),
        ("chip_reset", "meter_reset"),
        ("gaps", "gaps"),
        ("saturation", "saturation"),
        ("stuck", "stuck"),
    ],
)
def test_a_fault_spoils_one_trial_which_is_run_again(measure, fault, reason):
    trial = 1 + measure().manifest.schedule[0].index("tiny_4.int8")
    campaign = measure(fault=fault, fault_trials=[trial])
    spoilt = campaign.trials.query("status != 'ok'")
    assert list(spoilt.model) == ["tiny_4"]
    assert reason in spoilt.reason.item().split()
    assert spoilt.energy_j.isna().all()
    assert errors(campaign).lt(0.03).all()


def test_wrong_outputs_of_a_users_file_and_a_lack_of_memory(opjoule, tflm_binding, tmp_path):
    net = Network()
    big = net.write(tmp_path / "big.tflite", net.conv(net.input(1, 96, 96, 3), 64))
    small = [tiny_model(tmp_path / f"small_{width}.tflite", width) for width in (4, 8)]
    flags = ["--rig", "sim-esp32s3", "--out", "c", "--repetitions", 1]
    done = opjoule("measure", *flags, big, *small, "--set=sim.fault=wrong_outputs", cwd=tmp_path)
    assert done.returncode == 1
    suitability = open_campaign(tmp_path / "c").suitability.set_index("model")
    expected = {"big": "memory", "small_4": "wrong_outputs", "small_8": "wrong_outputs"}
    assert suitability.reason.to_dict() == expected
    assert suitability.arena_bytes["big"] > 96 * 96 * 67


@pytest.fixture
def fail_loads(monkeypatch):
    """Makes the board meet each of these in turn when it loads tiny_8."""
    output = SimulatedInference.output

    def plant(*failures):
        waiting = list(failures)

        def failing(inference, condition, *rest):
            if condition.model == "tiny_8" and waiting:
                raise waiting.pop(0)
            return output(inference, condition, *rest)

        monkeypatch.setattr(SimulatedInference, "output", failing)

    return plant


def test_a_model_that_crashes_the_board_spares_the_others(measure, fail_loads):
    fail_loads(Reboot("a crash"))
    campaign = measure()
    assert campaign.suitability.set_index("model").reason["tiny_8"] == "crash"
    assert list(campaign.trials.query("status == 'ok'").model) == ["tiny_4"]


def test_a_model_that_never_loads_has_a_row_and_fails_the_command(measure, fail_loads):
    fail_loads(Hang(), Reboot("a watchdog"), Hang())
    campaign = measure()
    suitability = campaign.suitability.set_index("model")
    assert suitability.deployed.to_dict() == {"tiny_4": True, "tiny_8": False}
    assert suitability.reason["tiny_8"] == "never_loaded"
    assert "(no_answer, reboot)" in suitability.detail["tiny_8"]
    assert list(campaign.trials.query("status == 'ok'").model) == ["tiny_4"]
    assert not print_summary(campaign)


def test_a_model_that_loads_at_its_last_attempt_is_deployed(measure, fail_loads):
    fail_loads(*[Hang()] * 5)
    campaign = measure(SHORT | {"repetitions": 2})
    assert list(campaign.suitability.deployed) == [True, True]
    assert list(campaign.trials.query("model == 'tiny_8'").status) == ["invalid"] * 5 + ["ok"]


def test_memory_that_does_not_hold_an_upload_is_named(measure, monkeypatch):
    monkeypatch.setattr(esp32s3._Firmware, "_write", lambda firmware, payload: b"")
    assert set(measure().trials.reason) == {"bad_memory"}


def test_another_board_on_the_port_stops_the_campaign(measure, monkeypatch):
    serials, hello = iter(range(100)), esp32s3.hello
    monkeypatch.setattr(
        esp32s3, "hello", lambda name, **facts: hello(name, **facts | {"serial": next(serials)})
    )
    with pytest.raises(OpjouleError, match="another serial"):
        measure()


def test_a_bank_that_does_not_fit_is_recorded(opjoule, tmp_path):
    net = Network()
    path = net.write(tmp_path / "m.tflite", net.mean(net.input(1, 96, 96, 3)))
    flags = ["--rig", "sim-esp32s3", "--out", "c", "--repetitions", 1, "--set", "inputs_in=sram"]
    assert opjoule("measure", *flags, path, cwd=tmp_path).returncode == 0
    trials = open_campaign(tmp_path / "c").trials
    assert trials.examples.item() == 138 * 1024 // (96 * 96 * 3)
    assert trials.placement.item() == "arena=sram weights=psram inputs=sram held=5/16"


def test_both_counters_wrap_and_damaged_or_doubled_samples_are_dropped(monkeypatch):
    streamed, count = SimulatedNano.streamed, iter(range(10**6))

    def noisy(nano):
        sent = [frame.encode() for frame in FrameReader().feed(streamed(nano))]
        spoil = {500: lambda data: data[:9] + data[10:], 700: lambda data: data + data}
        return b"".join(spoil.get(next(count), bytes)(data) for data in sent)

    monkeypatch.setattr(SimulatedNano, "streamed", noisy)
    parts = Parts(resolve_rig("sim-esp32s3"), seed=1)
    with closing(parts.meter()) as meter:
        samples = record(meter, parts.clock, 20)
    sequence = samples.raw["sequence"]
    assert sequence.max() == 2**16 - 1 and sequence.min() == 0
    assert sorted(set(np.diff(sequence))) == [1, 2]
    periods = np.round(np.diff(samples.time_s) / meter.period_s)
    assert np.array_equal(periods, np.diff(sequence))
    assert 20 <= samples.time_s[-1] < 20.2


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (None, None),
        ("no_marker", "never saw the marker"),
        ("meter_clock", "clock is +3.6"),
        ("clock_off_target", "160 MHz, not 240"),
        ("no_chip", "No chip answers"),
        ("swapped_leads", "Swap the leads"),
    ],
)
def test_the_doctor(fault, words):
    findings = examine(resolve_rig("sim-esp32s3", {"sim": {"fault": fault}}), Validity(), seed=1)
    failures = [finding.text for finding in findings if finding.level == "fail"]
    assert len(failures) == bool(fault)
    assert all(words in text for text in failures)
