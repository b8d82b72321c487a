"""Requests and replies over a port, with the handshake, time-outs and repeats."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_fixed

from opjoule.bench.faults import Fault
from opjoule.bench.interfaces import Clock
from opjoule.bench.link.frames import Frame, FrameReader
from opjoule.bench.link.messages import REFUSAL, REPLY, VERSION, Kind
from opjoule.bench.link.port import Port
from opjoule.common.errors import OpjouleError

_FIRST_WAIT_S = 0.5  # for a reply, beyond the time that the request should take


class Refusal(Exception):
    """The firmware understood a request and says why it will not do it."""

    def __init__(self, payload: bytes) -> None:
        self.status, self.arena_bytes = REFUSAL.unpack_from(payload)
        text = payload[REFUSAL.size :].decode(errors="replace")
        # TFLite Micro gives the whole path of its source file, on whatever machine built it.
        self.words = " ".join(word.rpartition("/")[2] for word in text.split())


class Rebooted(Fault):
    def __init__(self, port_name: str, cause: str) -> None:
        super().__init__("reboot", f"The device on {port_name} restarted after {cause}.")
        self.cause = cause


class _Silence(Exception):
    pass


class Connection:
    """Opens its port when needed, and closes it on any `Fault`, so the next use starts clean."""

    def __init__(
        self,
        open_port: Callable[[], Port],
        firmware: str,
        clock: Clock,
        connect_timeout_s: float,
        timeout_s: float,
        silence_advice: str = "",
    ) -> None:
        self._silence_advice = silence_advice  # what else keeps this kind of device from answering
        self._open_port, self._firmware, self._clock = open_port, firmware, clock
        self._connect_timeout_s, self._timeout_s = connect_timeout_s, timeout_s
        self._port: Port | None = None
        self._reader, self._tag = FrameReader(), 0
        self._was_connected = False
        self.port_name = ""
        self.samples: list[bytes] = []  # payloads that came unasked

    def greet(self) -> dict[str, str]:
        """What the firmware says of itself. Boot text and earlier restarts are passed over."""
        try:  # twice, as a port that was left open may have been unplugged since
            return self._retrying(OSError, attempts=2, wait_s=0)(self._handshake)
        except OSError:
            raise OpjouleError(
                f"{self.port_name} went away during the handshake. Check its cable."
            ) from None

    def ensure_open(self) -> None:
        if self._port is None:
            self.greet()

    def request(
        self, kind: Kind, payload: bytes = b"", takes_s: float = 0.0, *, once: bool = False
    ) -> bytes:
        """It is repeated until the time-out, but sent only `once` where the link must be silent.

        Only the newest tag counts, so that no earlier copy is still at work afterwards.
        """
        with self._in_use(kind) as port:
            deadline_s = self._clock.monotonic() + takes_s + self._timeout_s
            wait_s = takes_s + (self._timeout_s if once else _FIRST_WAIT_S)
            while (left_s := deadline_s - self._clock.monotonic()) > 0:
                tag = self._send(port, kind, payload)
                for frame in self._receive(port, min(wait_s, left_s)):
                    _refuse_boot(port, frame)
                    if frame.tag == tag and frame.kind == Kind.REFUSED:
                        raise Refusal(frame.payload)
                    if frame.tag == tag and frame.kind == kind | REPLY:
                        return frame.payload
                if once:
                    break
                wait_s *= 2
            raise _Silence

    def await_sample(self) -> None:
        with self._in_use(Kind.STREAM) as port:
            for frame in self._receive(port, self._timeout_s):
                _refuse_boot(port, frame)
                if frame.kind == Kind.SAMPLE:
                    return
            raise _Silence

    def close(self) -> None:
        if port := self._port:
            self._port = None
            port.close()

    def _retrying(self, error: type[Exception], attempts: int, wait_s: float) -> Retrying:
        return Retrying(
            retry=retry_if_exception_type(error),
            stop=stop_after_attempt(attempts),
            wait=wait_fixed(wait_s),
            sleep=self._clock.sleep,
            reraise=True,
        )

    def _handshake(self) -> dict[str, str]:
        port = self._port = self._port or self._open_when_present()
        try:
            return self._identify(port)
        except (OSError, OpjouleError):
            self.close()
            raise

    def _open_when_present(self) -> Port:
        """A port that has worked before gets time to come back, as after a loose contact."""
        waits = round(self._connect_timeout_s / _FIRST_WAIT_S) if self._was_connected else 0
        port = self._retrying(OpjouleError, 1 + waits, _FIRST_WAIT_S)(self._open_port)
        self.port_name, self._reader = port.name, FrameReader()
        return port

    def _identify(self, port: Port) -> dict[str, str]:
        for attempt in range(2):
            if attempt:  # it may have hung, or be deep in a window that a killed campaign began
                port.reset_device()
            deadline_s = self._clock.monotonic() + self._connect_timeout_s / 2
            tags = set()
            while self._clock.monotonic() < deadline_s:
                tags.add(self._send(port, Kind.HELLO, b""))
                for frame in self._receive(port, _FIRST_WAIT_S):
                    if frame.kind == Kind.HELLO | REPLY and frame.tag in tags:
                        return self._accept(frame.payload.decode(errors="replace"))
        heard = "sent only bytes that are not frames" if self._reader.stray_bytes else "is silent"
        raise OpjouleError(
            f"{port.name} {heard}, where {self._firmware} should answer within "
            f"{self._connect_timeout_s:g} s. Check that it is powered and flashed with that "
            "firmware, that the speed is right, and that the two ports are not swapped. "
            f"{self._silence_advice}".rstrip()
        )

    def _accept(self, text: str) -> dict[str, str]:
        facts = dict(line.partition("=")[::2] for line in text.splitlines())
        if facts.get("firmware") != self._firmware:
            raise OpjouleError(
                f"{self.port_name} runs {facts.get('firmware', 'other firmware')}, not "
                f"{self._firmware}. Check that the two ports are not swapped."
            )
        if facts.get("protocol") != str(VERSION):
            raise OpjouleError(
                f"{self.port_name} speaks protocol {facts.get('protocol')} and this opjoule speaks "
                f"{VERSION}. Flash the firmware that came with this version."
            )
        self._was_connected = True
        return facts

    @contextmanager
    def _in_use(self, kind: Kind) -> Iterator[Port]:
        self.ensure_open()
        assert self._port
        stray_bytes = self._reader.stray_bytes
        try:
            yield self._port
        except _Silence:
            self.close()
            raise self._silence(kind, stray_bytes) from None
        except OSError:
            self.close()
            raise Fault("unplugged", f"{self.port_name} went away. Check its cable.") from None
        except Fault:
            self.close()
            raise

    def _send(self, port: Port, kind: Kind, payload: bytes) -> int:
        self._tag = (self._tag + 1) % 256
        port.write(Frame(kind, self._tag, payload).encode())
        return self._tag

    def _receive(self, port: Port, wait_s: float) -> Iterator[Frame]:
        deadline_s = self._clock.monotonic() + wait_s
        while (left_s := deadline_s - self._clock.monotonic()) > 0:
            frames = self._reader.feed(port.read(left_s))
            self.samples += [frame.payload for frame in frames if frame.kind == Kind.SAMPLE]
            # A restart comes first, or it would be lost behind a reply that arrived with it.
            yield from sorted(frames, key=lambda frame: frame.kind != Kind.BOOTED)

    def _silence(self, kind: Kind, stray_bytes_before: int) -> Fault:
        late = f"no answer to {kind.name} came from {self.port_name} in time"
        if stray_bytes := self._reader.stray_bytes - stray_bytes_before:
            return Fault(
                "line_noise",
                f"{stray_bytes:,} damaged bytes and {late}. Shorten the wires or lower the speed.",
            )
        return Fault(
            "no_answer",
            f"The device has hung or lost power: {late}. If it is only slow, raise timeout_s.",
        )


def _refuse_boot(port: Port, frame: Frame) -> None:
    if frame.kind == Kind.BOOTED:
        raise Rebooted(port.name, frame.payload.decode(errors="replace"))
