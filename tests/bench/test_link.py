"""The host's side of the link: frames, ports and the handshake."""

import inspect
import os
import pty
import random
import runpy
import sys
import zlib

import pytest
import serial
from hypothesis import given
from hypothesis import strategies as st

from opjoule.bench.faults import Fault
from opjoule.bench.link.connection import Connection
from opjoule.bench.link.frames import Frame, FrameReader
from opjoule.bench.link.messages import REPLY, RUNNER, Kind
from opjoule.bench.link.port import SerialPort
from opjoule.bench.sim.simulation import VirtualClock
from opjoule.common.errors import OpjouleError

awkward = st.lists(st.sampled_from(b"\xc0\xdb\xdc\xdd\x00a"), max_size=40).map(bytes)
blobs = st.binary(max_size=200) | awkward
frames = st.builds(Frame, st.integers(0, 255), st.integers(0, 255), blobs)
HELLO = b"firmware=opjoule-runner\nprotocol=1\n"


def test_a_frame_by_hand():
    crc = zlib.crc32(b"\x03\xc0\xdb").to_bytes(4, "little")
    assert Frame(3, 0xC0, b"\xdb").encode() == b"\xc0\x03\xdb\xdc\xdb\xdd" + crc + b"\xc0"


@given(st.lists(st.tuples(blobs, frames), max_size=8), st.integers(1, 50))
def test_frames_are_found_among_noise_however_the_bytes_arrive(parts, step):
    stream = b"".join(noise + frame.encode() for noise, frame in parts)
    reader = FrameReader()
    found = [f for at in range(0, len(stream), step) for f in reader.feed(stream[at : at + step])]
    assert found == [frame for _, frame in parts]


def test_fuzzing_never_yields_a_frame_that_was_not_sent():
    rng, reader, sound = random.Random(0), FrameReader(), Frame(1, 2, b"next")
    for _ in range(5000):
        frame = Frame(rng.randrange(256), 0, bytes(rng.choices(b"\xc0\xdb\xdc\xdd\x00a", k=12)))
        data = bytearray(frame.encode())
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(data))
            data[at : at + rng.randrange(3)] = rng.choice(
                [b"", rng.randbytes(1), data[at : at + 1] * 2]
            )
        assert reader.feed(bytes(data) + sound.encode()) in ([sound], [frame, sound])


def test_endless_text_is_not_kept():
    reader = FrameReader()
    for _ in range(100):
        assert reader.feed(b"x" * 100_000) == []
    assert reader.stray_bytes == 10_000_000
    assert len(reader._unfinished) < 20_000
    assert reader.feed(Frame(1, 1).encode()) == [Frame(1, 1)]


class Scripted:
    """A port whose device answers each request with `script(request)`."""

    name = "/dev/ttyTEST"

    def __init__(self, script):
        self.clock, self.script, self.resets, self.pending = VirtualClock(), script, 0, b""
        self.link = Connection(self.open, RUNNER, self.clock, connect_timeout_s=8, timeout_s=30)
        self.present = True

    def open(self):
        if not self.present:
            raise OpjouleError("There is no port")
        return self

    def write(self, data):
        if not self.present:
            raise OSError
        (request,) = FrameReader().feed(data)
        self.pending += self.script(request)

    def read(self, timeout_s):
        self.clock.sleep(0.01 if self.pending else timeout_s)
        arrived, self.pending = self.pending, b""
        return arrived

    def reset_device(self):
        self.resets += 1

    def close(self):
        pass


def reply(request, payload=HELLO):
    return Frame(request.kind | REPLY, request.tag, payload).encode()


@pytest.mark.parametrize(
    ("script", "words"),
    [
        (lambda request: b"", "is silent"),
        (lambda request: request.encode(), "is silent"),  # TX wired to RX
        (lambda request: b"Hello world!\r\n", "not frames"),
        (lambda request: reply(request, b"\xff\xfe"), "runs other firmware"),
        (lambda request: reply(request, HELLO.replace(b"=1", b"=2")), "speaks protocol 2"),
    ],
)
def test_a_wrong_device_is_named_within_the_time_out(script, words):
    port = Scripted(script)
    with pytest.raises(OpjouleError, match=words):
        port.link.greet()
    assert port.clock.now_s <= 8.1


def test_a_hung_board_is_reset_and_a_sound_one_is_not():
    hung = Scripted(lambda request: reply(request) if hung.resets else b"")
    sound = Scripted(reply)
    assert hung.link.greet() == sound.link.greet()
    assert (hung.resets, sound.resets) == (1, 0)


@pytest.mark.parametrize(("answer", "reason"), [(b"", "no_answer"), (b"\xc0?!\xc0", "line_noise")])
def test_a_request_gives_up_with_a_reason(answer, reason):
    port = Scripted(lambda request: reply(request) if request.kind == Kind.HELLO else answer)
    with pytest.raises(Fault) as fault:
        port.link.request(Kind.LOAD, takes_s=3)
    assert fault.value.reason == reason
    assert port.clock.now_s == pytest.approx(33, abs=0.1)


def test_stale_replies_are_passed_over_while_the_tag_wraps():
    def twice(request):
        stale = request._replace(tag=(request.tag - 1) % 256)
        return reply(stale, b"stale") + reply(request, request.payload or HELLO)

    port = Scripted(lambda request: twice(request) if request.payload else reply(request))
    for number in range(600):
        assert port.link.request(Kind.WRITE, b"%d" % number) == b"%d" % number


def test_a_port_that_stays_away_stops_the_campaign():
    port = Scripted(reply)
    port.link.greet()
    port.present = False
    with pytest.raises(Fault, match="went away"):
        port.link.request(Kind.LOAD)
    with pytest.raises(OpjouleError, match="no port") as error:
        port.link.greet()
    assert not isinstance(error.value, Fault)
    assert port.clock.now_s == pytest.approx(8, abs=0.6)


def test_wrong_ports_are_named(tmp_path):
    (tmp_path / "file").touch()
    for name, words in [
        (None, "give --port"),
        (tmp_path / "absent", "There is no port"),
        (tmp_path / "file", "not a usable serial port"),
        (tmp_path, "not a usable serial port"),
    ]:
        with pytest.raises(OpjouleError, match=words):
            SerialPort(name and str(name), 921_600, "--port")


@pytest.mark.parametrize(
    ("cause", "words"),
    [
        ("FileNotFoundError(2, 'The system cannot find the file', None, 2)", "There is no port"),
        ("PermissionError(13, 'Access is denied.', None, 5)", "is busy"),
    ],
)
def test_on_windows_with_no_termios_and_causes_in_text(monkeypatch, cause, words):
    def refuse(name, *_, **__):  # in the words of pyserial's serialwin32.py
        raise serial.SerialException(f"could not open port {name!r}: {cause}")

    monkeypatch.setattr(serial, "Serial", refuse)
    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setitem(sys.modules, "termios", None)
    with pytest.raises(OpjouleError, match=words) as error:
        runpy.run_path(inspect.getfile(SerialPort))["SerialPort"]("COM3", 921_600, "--port")
    assert "sudo" not in str(error.value)


@pytest.mark.slow
def test_other_firmware_through_the_command_line(command):
    master, slave = pty.openpty()
    flags = ["--rig", "esp32s3", "--port", os.ttyname(slave), "--set", "connect_timeout_s=0.5"]
    done = command("doctor", *flags)
    os.close(master)
    os.close(slave)
    assert done.returncode == 1
    assert "where opjoule-runner should answer" in done.stdout
    assert "give --meter-port" in done.stdout
