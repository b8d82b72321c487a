"""What can happen between the real target and the real core."""

import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from opjoule.bench.faults import Fault
from opjoule.bench.link import messages
from opjoule.bench.link.frames import Frame, FrameReader
from opjoule.bench.link.messages import CHUNK_BYTES, REPLY, Kind
from opjoule.common.errors import OpjouleError
from opjoule.records.campaign import open_campaign
from tests.bench.freezes import tiny_freeze
from tests.firmware.devices import NO_LEAKS, PATIENT, serial_target
from tests.graph.tiny import tiny_model

pytestmark = pytest.mark.slow
BANK = np.random.default_rng(0).integers(-128, 128, (30, 1, 8, 8, 3), np.int8)
DAMAGE = {
    "lost byte": lambda data, at: data[:at] + data[at + 1 :],
    "repeated byte": lambda data, at: data[: at + 1] + data[at:],
    "flipped bit": lambda data, at: data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :],
    "burst": lambda data, at: data[:at] + random.Random(0).randbytes(600) + data[at:],
}


@pytest.fixture
def model(tmp_path):
    return tiny_model(tmp_path / "m.tflite")


def on_request(kind, action):
    """Wraps a port so that `action(port, write, data)` sends the first request of that kind."""
    waiting = [kind]

    def wrap(port):
        write = port.write

        def intercept(data):
            if data[1] in waiting:
                waiting.clear()
                action(port, write, data)
            else:
                write(data)

        port.write = intercept
        return port

    wrap.waiting = waiting
    return wrap


def damage_request(damage):
    return lambda port, write, data: write(damage(data, len(data) // 2))


def damage_reply(damage):
    def action(port, write, data):
        read = port.read

        def once(timeout_s):
            reply = b""
            while not FrameReader().feed(reply):
                reply += read(60)
            port.read = read
            return damage(reply, len(reply) - 3)

        port.read = once
        write(data)

    return action


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("direction", [damage_request, damage_reply])
def test_a_damaged_transfer_is_repeated(core, model, direction, damage):
    wrap = on_request(Kind.WRITE, direction(DAMAGE[damage]))
    with serial_target(core, wrap) as target:
        target.load(model, [BANK])
        outputs = target.outputs(30)
    assert not wrap.waiting
    core.reboot()
    with serial_target(core) as target:
        target.load(model, [BANK])
        assert np.array_equal(target.outputs(30), outputs)


@pytest.mark.parametrize(
    ("direction", "reason"), [(damage_request, "no_answer"), (damage_reply, "line_noise")]
)
def test_a_damaged_window_is_not_repeated_but_named(core, model, direction, reason):
    wrap = on_request(Kind.RUN, direction(DAMAGE["lost byte"]))
    wrap.waiting.clear()
    with serial_target(core, wrap) as target:
        target.load(model, [BANK])
        wrap.waiting.append(Kind.RUN)
        target._link._timeout_s, patient_s = 0.3, target._link._timeout_s
        with pytest.raises(Fault) as fault:
            target.infer(1, 1)
        assert fault.value.reason == reason
        target._link._timeout_s = patient_s
        assert target.load(model, [BANK]).examples == 30


@pytest.mark.parametrize("event", ["reboot", "unplug"])
def test_a_reboot_or_unplugging_in_mid_window_is_named(core, model, event):
    def interrupt(port, write, data):
        write(data)
        while "marker 1" not in core.log():
            time.sleep(0.01)
        getattr(core, event)()

    with serial_target(core, on_request(Kind.IDLE, interrupt)) as target:
        target.load(model, [BANK])
        with pytest.raises(Fault) as fault:
            target.idle(3000, marked=True)
        assert fault.value.reason == {"reboot": "reboot", "unplug": "unplugged"}[event]
        if event == "unplug":
            core.plug_in()
        assert target.load(model, [BANK]).examples == 30


def test_a_reboot_whose_announcement_was_lost_is_still_named(core, model):
    with serial_target(core) as target:
        target.load(model, [BANK])
        core.reboot()
        target._link.greet()  # which passes over the announcement
        with pytest.raises(Fault, match="restarted after an unknown cause"):
            target.infer(1, 1)


def test_the_handshake_survives_boot_text_and_a_reboot(core):
    def reboot_instead(port, write, data):
        core.reboot()

    with serial_target(core, on_request(Kind.HELLO, reboot_instead)) as target:
        assert target.facts["board"] == "host"


def test_a_busy_port_is_named(core):
    with serial_target(core), pytest.raises(OpjouleError, match="is busy"):
        serial_target(core)


def test_the_board_on_the_meters_port_is_named(core, opjoule, tmp_path):
    flags = ["--rig", "esp32s3", "--meter-port", core.port, "--set", "connect_timeout_s=120"]
    done = opjoule("zero", *flags, cwd=tmp_path)
    assert done.returncode != 0
    assert "runs opjoule-runner, not opjoule-nano" in done.stderr


def test_a_campaign_outlives_unplugging_and_wrong_outputs(core, opjoule, tflm_binding, tmp_path):
    def spoil(folder):
        path = folder / "references/tiny_8.int8.tflm.npy"
        np.save(path, np.load(path) ^ 1)

    freeze = tiny_freeze(tmp_path / "freeze", (4, 8, 12), ["int8"], {"clock_tolerance": 1}, spoil)
    # A busy machine can make the two clocks disagree, so there are retries to spare.
    settings = PATIENT | {"meter": "none", "retries": 50, "stop_after_invalid": 100}
    command = ["measure", "--rig", "esp32s3", "--port", core.port]
    command += ["--freeze", freeze.folder, "--out", tmp_path / "c", "--repetitions", "3"]
    command += ["--window", "0.05", *(f"--set={key}={value}" for key, value in settings.items())]
    register = tmp_path / "c/trials.csv"
    with ThreadPoolExecutor() as pool:
        run = pool.submit(opjoule, *command, cwd=tmp_path)
        while not run.done() and not (register.exists() and ",ok," in register.read_text()):
            time.sleep(0.01)
        core.unplug()
        before = register.read_text()
        core.plug_in()
    assert "(wrong_outputs)" in run.result().stderr
    campaign = open_campaign(tmp_path / "c")
    assert campaign.finished
    assert register.read_text().startswith(before)
    valid = campaign.trials.query("status == 'ok'")
    assert valid.model.value_counts().to_dict() == {"tiny_4": 3, "tiny_12": 3}
    suitability = campaign.suitability.set_index("model")
    assert suitability.reason["tiny_8"] == "wrong_outputs"
    assert suitability.arena_bytes.gt(0).all()


def fuzzed_stream(rng, model):
    """Sound requests in any order, with odd fields, among damaged ones and noise."""

    def number():
        return rng.choice([0, 1, 2, 29, 30, 192, CHUNK_BYTES, 5760, 2**31, 2**32 - 1])

    def load():
        placement = messages.PLACEMENT.pack(rng.randrange(3), 5760, 1, len(model), 0, 16_384)
        yield Kind.PLACE, placement
        for at in range(0, len(model), CHUNK_BYTES):
            yield Kind.WRITE, messages.WRITE.pack(1, at) + model[at : at + CHUNK_BYTES]
        yield Kind.LOAD, b""

    def odd():
        regions = [value for _ in range(3) for value in (rng.randrange(4), number())]
        yield rng.choice(
            [
                (Kind.PLACE, messages.PLACEMENT.pack(*regions)),
                (Kind.WRITE, messages.WRITE.pack(*regions[:2]) + rng.randbytes(number() % 4100)),
                (Kind.CHECKSUM, bytes([rng.randrange(4)])),
                (Kind.LOAD, b""),
                (Kind.INFER, messages.U32.pack(number())),
                (Kind.OUTPUT, messages.U32.pack(number())),
                (Kind.RUN, messages.RUN.pack(rng.randrange(3), number(), 0, rng.random() < 0.5)),
                (
                    rng.randrange(256),
                    rng.randbytes(rng.randrange(5)),
                ),  # too short to ask for a wait
                (rng.randrange(0x20, 256), rng.randbytes(rng.randrange(CHUNK_BYTES + 17))),
            ]
        )

    for _ in range(3000):
        for kind, payload in load() if rng.random() < 0.05 else odd():
            data = Frame(kind, rng.randrange(256), payload).encode()
            if rng.random() < 0.2:
                data = rng.choice(list(DAMAGE.values()))(data, rng.randrange(len(data)))
            yield data
        if rng.random() < 0.05:
            yield bytes(rng.choices(b"\xc0\xdb\xdc\xdd\x01", k=rng.randrange(40)))
        if rng.random() < 0.005:
            yield b"\x55" * 20_000


@pytest.mark.parametrize("seed", range(3))
def test_fuzzing_the_firmware_gets_one_reply_for_each_sound_request(runner, model, seed):
    stream = b"".join(fuzzed_stream(random.Random(seed), model.read_bytes()))
    command = [runner, "65536", "65536", "65536"]
    done = subprocess.run(command, input=stream, capture_output=True, timeout=300, env=NO_LEAKS)
    assert done.returncode == 0, done.stderr.decode()[-2000:]
    requests = [frame for frame in FrameReader().feed(stream) if not frame.kind & REPLY]
    reader = FrameReader()
    booted, *replies = reader.feed(done.stdout)
    assert (booted.kind, reader.stray_bytes) == (Kind.BOOTED, 0)
    assert [reply.tag for reply in replies] == [request.tag for request in requests]
    assert {Kind.INFER | REPLY, Kind.RUN | REPLY, Kind.REFUSED} <= {reply.kind for reply in replies}
