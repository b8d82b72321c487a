"""What is particular to the ESP32-S3, on its simulated rig, and that no other board inherits it."""

from contextlib import closing

import pytest

from opjoule.bench.doctor import examine
from opjoule.bench.faults import NotDeployed
from opjoule.bench.instruments import Parts
from opjoule.bench.link.messages import Kind
from opjoule.bench.rigs import resolve_rig
from opjoule.bench.settings import Validity
from opjoule.bench.sim import esp32s3
from opjoule.bench.targets.serial_board import SerialTarget
from opjoule.campaign.banks import seeded_bank
from opjoule.cli import main
from opjoule.common.errors import OpjouleError
from opjoule.graph.profile import profile_file
from opjoule.graph.tflite.builder import Network
from opjoule.graph.tflite.writer import Node
from opjoule.records.campaign import open_campaign
from tests.bench.pages import run_page
from tests.bench.test_link import Scripted
from tests.runtimes.layers import named_layer
from tests.runtimes.operators import one_weighted

SOUND, CRASHING = "dw_8x8x16_k3_s2_same", "fc_1x16_to_5000"
WRONG = ["dw_48x48x16_k5_s2_same", "fc_2x12_to_8", "conv_9x8x16_k3_s2_same"]


@pytest.fixture
def base_install(monkeypatch):
    monkeypatch.setattr(Parts, "tflm", lambda parts: None)


@pytest.fixture
def measure(tmp_path):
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


def test_faulty_layers_are_named_before_any_upload(measure, base_install, monkeypatch):
    asked, answer = set(), esp32s3._Firmware.answer
    monkeypatch.setattr(
        esp32s3._Firmware, "answer", lambda *call: asked.add(call[1]) or answer(*call)
    )
    found = measure([*WRONG, CRASHING])
    assert set(found.reason) == {"faulty_layer"} and not asked & {Kind.PLACE, Kind.WRITE}
    assert found.detail[WRONG[0]].startswith("Layer 0 (DEPTHWISE_CONV_2D on 1×48×48×16) can give")
    assert "CONFIG_ESP_MAIN_TASK_STACK_SIZE=24576" in found.detail[CRASHING]


def test_the_simulated_board_meets_the_same_faults(measure, tflm_binding):
    found = measure([SOUND, *WRONG, CRASHING], "try_faulty_layers=true")
    expected = {CRASHING: "crash"} | dict.fromkeys(WRONG, "wrong_outputs")
    assert found.reason.dropna().to_dict() == expected and found.deployed[SOUND]


def test_plain_kernels_are_a_way_out(measure, base_install):
    assert measure([*WRONG, CRASHING], "sim.kernels=esp-nn-ansi").deployed.all()


def test_a_hybrid_model_is_refused_without_the_wheel(measure, base_install, tmp_path):
    hybrid = one_weighted(tmp_path / "hybrid.tflite", "CONV_2D", "float32", "int8")
    found = measure([hybrid, SOUND])
    assert found.reason.dropna().to_dict() == {"hybrid": "runtime"} and found.deployed[SOUND]
    assert "no hybrid layers" in found.detail["hybrid"]


def test_a_board_with_no_psram_is_told_the_flags_that_work(measure, base_install):
    with pytest.raises(OpjouleError, match="psram-quad") as error:
        Parts(resolve_rig("sim-esp32s3", {"sim": {"psram_mb": 0}}), seed=1).target()
    advised = str(error.value).split("`")[1].replace("--set", "").split()
    assert measure([SOUND], "sim.psram_mb=0", "sim.flash_mb=4", *advised).deployed.all()


def test_a_larger_stack_and_another_board_pass_the_check(handshake, tmp_path, monkeypatch):
    path = named_layer(tmp_path / "wide.tflite", CRASHING)
    monkeypatch.setattr(SerialTarget, "_upload", lambda *call: 1 / 0)

    def load(**facts):
        handshake(**facts)
        with closing(Parts(resolve_rig("sim-esp32s3"), seed=1).target()) as target:
            SerialTarget.load(target, path, seeded_bank(profile_file(path).inputs, 1))

    with pytest.raises(NotDeployed, match="overflows the stack of 16,384"):
        load()
    for facts in {"stack_bytes": 24576}, {"board": "rp2350"}:
        with pytest.raises(ZeroDivisionError):  # it came as far as the upload
            load(**facts)


@pytest.mark.parametrize("preset", ["esp32s3", "serial"])
def test_only_a_silent_esp32s3_is_told_of_its_socket_and_flash(preset):
    port = Scripted(lambda request: b"")
    with pytest.raises(OpjouleError, match="is silent") as error:
        SerialTarget(resolve_rig(preset), port.open, port.clock)
    named = [words in str(error.value) for words in ('"UART"', "4 MB of flash", "sdkconfig")]
    assert named == [preset == "esp32s3"] * 3


@pytest.mark.parametrize("board", ["esp32s3", "rp2350"])
def test_only_an_esp32s3_gets_its_advice_from_the_doctor(handshake, board):
    handshake(board=board, stack_bytes=None)
    rig = resolve_rig("sim-esp32s3", {"meter": "none", "sim": {"fault": "clock_off_target"}})
    text = " ".join(finding.text for finding in examine(rig, Validity(), seed=1))
    assert "160 MHz, not 240" in text
    assert ("sdkconfig" in text) == ("older opjoule" in text) == (board == "esp32s3")


def test_a_layer_that_cannot_be_checked_spares_the_other_models(measure, base_install, tmp_path):
    net = Network()
    broken = net.write(tmp_path / "broken.tflite", net.pool(net.input(1, 4, 4, 4)))
    net.writer.operator("TRANSPOSE", [Node(0, ())], [net.writer.tensor([1], "int8", [1.0])])
    found = measure([net.writer.write(broken), SOUND])
    assert found.reason["broken"] == "corrupt" and found.deployed[SOUND]


def test_the_page_runs_from_top_to_bottom_in_an_empty_folder(tmp_path):
    commands, printed = run_page("esp32s3.md", tmp_path, "esp32s3")
    assert {words[0] for words in commands} == {"doctor", "firmware", "measure", "zero"}
    assert printed.count("Ready to measure") == 2 and "Valid trials on sim-esp32s3" in printed
    assert (tmp_path / "my-firmware/esp32s3/sdkconfig.flash-4mb").is_file()
