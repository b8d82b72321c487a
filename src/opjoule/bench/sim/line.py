"""A serial cable with a simulated device at its far end."""

from typing import Protocol

from opjoule.bench.link.frames import Frame, FrameReader
from opjoule.bench.link.messages import REFUSAL, REPLY, VERSION, Kind, Status
from opjoule.bench.sim.simulation import VirtualClock

_BITS_PER_BYTE = 10
_USB_DELAY_S = 1e-3
_POLL_S = 0.01


class Refuse(Exception):
    def __init__(self, status: Status, words: str = "", arena_bytes: int = 0) -> None:
        self.payload = REFUSAL.pack(status, arena_bytes) + words.encode()


class Reboot(Exception):
    """Its text is the cause."""


class Hang(Exception):
    pass


class Device(Protocol):
    def answer(self, kind: int, payload: bytes) -> bytes:
        """A reply's payload. It may raise any of the above, or `OSError` to be unplugged."""

    def streamed(self) -> bytes:
        """What it has sent unasked since the last call."""

    def reset(self) -> None: ...


def hello(firmware: str, **facts: object) -> bytes:
    lines = {"firmware": firmware, "protocol": VERSION} | facts
    return "".join(f"{key}={value}\n" for key, value in lines.items()).encode()


class SimulatedLine:
    """A `Port` on which bytes take their time, and every frame is really encoded and parsed."""

    def __init__(self, name: str, device: Device, clock: VirtualClock, baud: int) -> None:
        self.name, self._device, self._clock = name, device, clock
        self._byte_s = _BITS_PER_BYTE / baud
        self._reader, self._outgoing, self._hung = FrameReader(), bytearray(), False

    def write(self, data: bytes) -> None:
        self._clock.sleep(_USB_DELAY_S + len(data) * self._byte_s)
        for request in self._reader.feed(data):
            if not self._hung:
                self._outgoing += self._device.streamed()
                reply = self._answer(request)
                self._clock.sleep(_USB_DELAY_S + len(reply) * self._byte_s)
                self._outgoing += reply

    def read(self, timeout_s: float) -> bytes:
        self._outgoing += self._device.streamed()
        if not self._outgoing:
            self._clock.sleep(min(timeout_s, _POLL_S))
        arrived, self._outgoing = bytes(self._outgoing), bytearray()
        return arrived

    def reset_device(self) -> None:
        self._outgoing += self._boot("a reset or a loss of power")

    def close(self) -> None:
        """The device lives on, as a real one does."""

    def _answer(self, request: Frame) -> bytes:
        try:
            payload = self._device.answer(request.kind, request.payload)
        except Refuse as refusal:
            return Frame(Kind.REFUSED, request.tag, refusal.payload).encode()
        except Reboot as reboot:
            return self._boot(str(reboot))
        except Hang:
            self._hung = True
            return b""
        return Frame(request.kind | REPLY, request.tag, payload).encode()

    def _boot(self, cause: str) -> bytes:
        self._hung = False
        self._device.reset()
        return b"a boot ROM's text\r\n" + Frame(Kind.BOOTED, 0, cause.encode()).encode()
