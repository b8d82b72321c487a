"""The real serial target and Nano meter, in front of the simulated board."""

import numpy as np
import pytest

from opjoule.analysis.measured import is_complete, measured_models
from opjoule.bench.faults import NotDeployed
from opjoule.bench.link.frames import FrameReader
from opjoule.bench.link.messages import Kind
from opjoule.bench.rigs import resolve_rig
from opjoule.bench.sim import esp32s3
from opjoule.bench.sim.esp32s3 import SimulatedFirmware
from opjoule.bench.sim.line import Hang, Reboot
from opjoule.bench.sim.meters import SimulatedNano
from opjoule.bench.targets.microcontroller import SerialTarget
from opjoule.campaign.banks import seeded_bank
from opjoule.campaign.measure import open_rig
from opjoule.campaign.plan import make_schedule
from opjoule.cli import main
from opjoule.common.errors import OpjouleError
from opjoule.common.tables import read_own_table
from opjoule.graph.profile import profile_file
from opjoule.graph.tflite.builder import Network
from opjoule.graph.tflite.writer import GraphWriter
from opjoule.records.campaign import open_campaign
from tests.bench.pages import run_page
from tests.bench.rigs import findings_of, host_of, run_freeze
from tests.bench.test_link import Scripted
from tests.graph.tiny import tiny_model
from tests.runtimes.layers import hybrid_layer, named_layer

pytestmark = pytest.mark.slow

SHORT = {"repetitions": 1, "window_s": 4, "idle_s": 1, "guard_s": 0.2}


@pytest.fixture
def base_install(monkeypatch):
    """As on a machine without the TFLite Micro binding."""
    monkeypatch.setattr("opjoule.bench.targets.host.find_spec", lambda name: None)


@pytest.fixture
def measure(freeze, tmp_path, base_install):
    def run(settings=SHORT, **sim):
        rig = resolve_rig("sim-esp32s3", settings, {"sim": sim})
        return run_freeze(freeze, rig, tmp_path, seed=1, order_seed=1)

    return run


def errors(campaign):
    truth_j = read_own_table(campaign.folder / "truth.csv").set_index("model").energy_j
    valid = campaign.trials.query("status == 'ok'")
    return (valid.groupby("model").energy_j.median() / truth_j - 1).abs()


def test_the_command_recovers_the_planted_energies(command, freeze, tmp_path):
    flags = ["--rig", "sim-esp32s3", "--freeze", freeze.folder, "--out", "c"]
    done = command("measure", *flags, "--repetitions", 2)
    assert done.returncode == 0, done.stderr
    assert "Simulated" in done.stdout
    campaign = open_campaign(tmp_path / "c")
    trials = campaign.trials
    assert (len(trials), set(trials.status), set(trials.precision)) == (4, {"ok"}, {"int8"})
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
    trial = 1 + make_schedule(["tiny_4.int8", "tiny_8.int8", "sham"], 1, 1)[0].index("tiny_4.int8")
    campaign = measure(fault=fault, fault_trials=[trial])
    spoilt = campaign.trials.query("status != 'ok'")
    assert list(spoilt.model) == ["tiny_4"]
    assert reason in spoilt.reason.item().split()
    assert spoilt.energy_j.isna().all()
    assert errors(campaign).lt(0.03).all()


def test_wrong_outputs_of_a_users_file_and_a_lack_of_memory(command, tflm_binding, tmp_path):
    net = Network()
    big = net.write(tmp_path / "big.tflite", net.conv(net.input(1, 96, 96, 3), 64))
    small = [tiny_model(tmp_path / f"small_{width}.tflite", width) for width in (4, 8)]
    flags = ["--rig", "sim-esp32s3", "--out", "c", "--repetitions", 1]
    done = command("measure", *flags, big, *small, "--set=sim.fault=wrong_outputs")
    assert done.returncode == 1
    suitability = open_campaign(tmp_path / "c").suitability.set_index("model")
    expected = {"big": "memory", "small_4": "wrong_outputs", "small_8": "wrong_outputs"}
    assert suitability.reason.to_dict() == expected
    assert suitability.arena_bytes["big"] > 96 * 96 * 67


@pytest.fixture
def fail_loads(monkeypatch):
    """Makes the board meet each of these in turn when it loads tiny_8."""
    output = SimulatedFirmware._output_for

    def plant(*failures):
        waiting = list(failures)

        def failing(firmware, index):
            if firmware._simulation.model.name == "tiny_8.int8" and waiting:
                raise waiting.pop(0)
            return output(firmware, index)

        monkeypatch.setattr(SimulatedFirmware, "_output_for", failing)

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
    assert not is_complete(measured_models(campaign))


def test_a_model_that_loads_at_its_last_attempt_is_deployed(measure, fail_loads):
    fail_loads(*[Hang()] * 5)
    campaign = measure(SHORT | {"repetitions": 2})
    assert list(campaign.suitability.deployed) == [True, True]
    assert list(campaign.trials.query("model == 'tiny_8'").status) == ["invalid"] * 5 + ["ok"]


def test_memory_that_does_not_hold_an_upload_is_named(measure, monkeypatch):
    monkeypatch.setattr(SimulatedFirmware, "_write", lambda firmware, payload: b"")
    assert set(measure().trials.reason) == {"bad_memory"}


def test_another_board_on_the_port_stops_the_campaign(measure, monkeypatch):
    serials, hello = iter(range(100)), esp32s3.hello
    monkeypatch.setattr(
        esp32s3, "hello", lambda name, **facts: hello(name, **facts | {"serial": next(serials)})
    )
    with pytest.raises(OpjouleError, match="another serial"):
        measure()


def test_a_bank_that_does_not_fit_is_recorded(command, tmp_path):
    net = Network()
    path = net.write(tmp_path / "m.tflite", net.mean(net.input(1, 96, 96, 3)))
    flags = ["--rig", "sim-esp32s3", "--out", "c", "--repetitions", 1, "--set", "inputs_in=sram"]
    assert command("measure", *flags, path).returncode == 0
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
    with open_rig(resolve_rig("sim-esp32s3"), seed=1) as instruments:
        meter, samples = instruments.meter, instruments.record(20)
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
    findings = findings_of(resolve_rig("sim-esp32s3", {"sim": {"fault": fault}}))
    failures = [finding.text for finding in findings if finding.level == "fail"]
    assert len(failures) == bool(fault)
    assert all(words in text for text in failures)


SOUND, CRASHING = "dw_8x8x16_k3_s2_same", "fc_1x16_to_5000"
WRONG = ["dw_48x48x16_k5_s2_same", "fc_2x12_to_8", "conv_9x8x16_k3_s2_same"]


@pytest.fixture
def suitability_of(tmp_path):
    def run(models, *settings):
        paths = [named_layer(tmp_path / f"{m}.tflite", m) if type(m) is str else m for m in models]
        out = tmp_path / f"campaign {len(settings)}"
        flags = ["--rig", "sim-esp32s3", "--out", out, "--repetitions", 1]
        flags += [f"--set={setting}" for setting in ("meter=none", *settings)]
        main(["measure", *map(str, [*paths, *flags])])
        return open_campaign(out).suitability.set_index("model")

    return run


@pytest.fixture
def handshake(monkeypatch):
    """Changes what the simulated board says of itself. None leaves a key out."""
    hello = esp32s3.hello

    def change(**changes):
        def changed(name, **facts):
            return hello(name, **{k: v for k, v in (facts | changes).items() if v is not None})

        monkeypatch.setattr(esp32s3, "hello", changed)

    return change


def test_faulty_layers_are_named_before_any_upload(suitability_of, base_install, monkeypatch):
    asked, answer = set(), SimulatedFirmware.answer
    monkeypatch.setattr(
        SimulatedFirmware, "answer", lambda *call: asked.add(call[1]) or answer(*call)
    )
    found = suitability_of([*WRONG, CRASHING])
    assert set(found.reason) == {"faulty_layer"} and not asked & {Kind.PLACE, Kind.WRITE}
    assert found.detail[WRONG[0]].startswith("Layer 0 (DEPTHWISE_CONV_2D")
    assert "CONFIG_ESP_MAIN_TASK_STACK_SIZE=24576" in found.detail[CRASHING]


def test_the_simulated_board_meets_the_same_faults(suitability_of, tflm_binding):
    found = suitability_of([SOUND, *WRONG, CRASHING], "try_faulty_layers=true")
    expected = {CRASHING: "crash"} | dict.fromkeys(WRONG, "wrong_outputs")
    assert found.reason.dropna().to_dict() == expected and found.deployed[SOUND]


def test_plain_kernels_are_a_way_out(suitability_of, base_install):
    assert suitability_of([*WRONG, CRASHING], "sim.kernels=esp-nn-ansi").deployed.all()


def test_a_hybrid_model_is_refused_without_the_wheel(suitability_of, base_install, tmp_path):
    hybrid = hybrid_layer(tmp_path / "hybrid.tflite")
    found = suitability_of([hybrid, SOUND])
    assert found.reason.dropna().to_dict() == {"hybrid": "runtime"} and found.deployed[SOUND]


def test_a_board_with_no_psram_is_told_the_flags_that_work(suitability_of, base_install):
    with pytest.raises(OpjouleError, match="psram-quad") as error:
        _ = open_rig(resolve_rig("sim-esp32s3", {"sim": {"psram_mb": 0}}), seed=1).target
    advised = str(error.value).split("`")[1].replace("--set", "").split()
    assert suitability_of([SOUND], "sim.psram_mb=0", "sim.flash_mb=4", *advised).deployed.all()


def test_a_larger_stack_and_another_board_pass_the_check(handshake, tmp_path, monkeypatch):
    path = named_layer(tmp_path / "wide.tflite", CRASHING)
    monkeypatch.setattr(SerialTarget, "_upload", lambda *call: 1 / 0)

    def load(**facts):
        handshake(**facts)
        with open_rig(resolve_rig("sim-esp32s3"), seed=1) as instruments:
            SerialTarget.load(instruments.target, path, seeded_bank(profile_file(path).inputs, 1))

    with pytest.raises(NotDeployed, match="16,384"):
        load()
    for facts in {"stack_bytes": 24576}, {"board": "rp2350"}:
        with pytest.raises(ZeroDivisionError):  # it came as far as the upload
            load(**facts)


@pytest.mark.parametrize("preset", ["esp32s3", "serial"])
def test_only_a_silent_esp32s3_is_told_of_its_socket_and_flash(preset):
    port = Scripted(lambda request: b"")
    with pytest.raises(OpjouleError, match="is silent") as error:
        rig = resolve_rig(preset)
        SerialTarget(rig.target, host_of(rig, clock=port.clock), port.open)
    named = [words in str(error.value) for words in ('"UART"', "4 MB of flash", "sdkconfig")]
    assert named == [preset == "esp32s3"] * 3


@pytest.mark.parametrize("board", ["esp32s3", "rp2350"])
def test_only_an_esp32s3_gets_its_advice_from_the_doctor(handshake, board):
    handshake(board=board, stack_bytes=None)
    rig = resolve_rig("sim-esp32s3", {"meter": "none", "sim": {"fault": "clock_off_target"}})
    text = " ".join(finding.text for finding in findings_of(rig))
    assert "160 MHz, not 240" in text
    assert ("sdkconfig" in text) == ("older opjoule" in text) == (board == "esp32s3")


def test_a_layer_that_cannot_be_checked_spares_the_other_models(
    suitability_of, base_install, tmp_path
):
    net = Network()
    broken = net.write(tmp_path / "broken.tflite", net.conv(net.input(1, 4, 4, 4), 4))
    net.writer.subgraph.operators[0].builtinOptions.strideW = 0
    found = suitability_of([net.writer.write(broken), SOUND])
    assert not found.deployed["broken"] and found.deployed[SOUND]


def test_the_page_runs_from_top_to_bottom_in_an_empty_folder(tmp_path):
    commands, printed = run_page("esp32s3.md", tmp_path, "esp32s3")
    assert {words[0] for words in commands} == {"doctor", "firmware", "measure", "zero"}
    assert printed.count("Ready to measure") == 2 and "Valid trials on sim-esp32s3" in printed
    assert (tmp_path / "my-firmware/esp32s3/sdkconfig.flash-4mb").is_file()


def test_without_the_wheel_litert_checks_the_boards_outputs(suitability_of, base_install):
    found = suitability_of([SOUND, WRONG[1]], "try_faulty_layers=true")
    assert found.reason.dropna().to_dict() == {WRONG[1]: "wrong_outputs"} and found.deployed[SOUND]


@pytest.mark.parametrize("rig", ["host-tflm", "sim-esp32s3"])
def test_a_model_that_tflite_micro_runs_wrongly_gets_no_trial(command, tflm_binding, tmp_path, rig):
    """Its file stores a batch of 1 for a tensor whose real batch is 4, and no error is given."""
    files = []
    for name, batch in {"stale": -1, "sound": 4}.items():
        graph = GraphWriter()
        given, output = graph.tensor([1, 4, 4, 1]), graph.tensor([batch, 2, 2, 1])
        blocks = [graph.constant(np.array(each, np.int32)) for each in ([2, 2], [[0, 0], [0, 0]])]
        graph.operator("SPACE_TO_BATCH_ND", [given, *blocks], [output])
        graph.ports([given], [output])
        files.append(graph.write(tmp_path / f"{name}.tflite"))
    quick = ["--set", "meter=none", "--window", 1e-3, "--repetitions", 1, "--out", "c"]
    assert command("measure", "--rig", rig, *files, *quick).returncode == 1
    campaign = open_campaign("c")
    assert list(campaign.trials.model) == ["sound"] and campaign.operators.inputs.notna().all()
    assert not campaign.suitability.set_index("model").deployed["stale"]
