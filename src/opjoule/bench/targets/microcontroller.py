"""A microcontroller that runs firmware/runner, at the end of a serial link."""

import logging
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from opjoule.bench.faults import Fault, Finding, NotDeployed, sparing_other_models
from opjoule.bench.inputs import Array
from opjoule.bench.interfaces import Deployment, Target, Window
from opjoule.bench.link import messages
from opjoule.bench.link.connection import Connection, Rebooted, Refusal
from opjoule.bench.link.messages import CHUNK_BYTES, PLACES, U32, U64, Kind, Region, Status
from opjoule.bench.link.port import Port, SerialPort
from opjoule.bench.settings import Host, RigSettings, Seconds, TargetSettings
from opjoule.bench.targets.chip import Chip
from opjoule.bench.targets.esp32s3 import Esp32s3
from opjoule.bench.thresholds import Validity
from opjoule.common.errors import OpjouleError
from opjoule.common.files import sha256_json
from opjoule.common.settings import Note, Physical, Protocol
from opjoule.graph.file import ModelFile
from opjoule.graph.profile import LoadedModel, load_model

_log = logging.getLogger(__name__)
_CHIPS = {"esp32s3": Esp32s3()}  # by the setting `chip`, and then by the handshake's `board`
_IDENTITY = ("board", "serial", "build", "kernels")
_PLACEMENTS = ("arena_in", "weights_in", "inputs_in")
_PAUSE_MS = 30  # between the link's traffic and the window: a few of the meter's samples
# Generous guesses at work whose length is not known yet. Only a lost frame waits them out.
_CHECKSUM_S, _LOAD_S, _FIRST_INFERENCE_S = 1.0, 3.0, 10.0
_SLOWDOWN = 1.5  # allowed over the last inference's time


class SerialSettings(TargetSettings):
    """docs/esp32s3.md describes these settings."""

    marks = True
    needs_oracle = True

    chip: Note[Literal["esp32s3"] | None] = None  # whose advice a board gets before it has answered
    try_faulty_layers: Note[bool] = False
    port: Note[str | None] = None
    baud: Protocol[Annotated[int, Field(ge=9600, le=5_000_000)]] = 921_600
    connect_timeout_s: Note[Annotated[Seconds, Field(gt=0)]] = 8.0
    arena_in: Physical[Literal["sram", "psram"]] = "sram"
    weights_in: Physical[Literal["sram", "psram", "flash"]] = "psram"
    inputs_in: Physical[Literal["sram", "psram", "flash"]] = "psram"
    # None is all that is free.
    arena_bytes: Physical[Annotated[int, Field(ge=1024, lt=2**32)] | None] = None

    def check_fit(self, rig: RigSettings) -> None:
        if rig.threads > 1:
            raise ValueError("threads must be 1, as the firmware infers on one core")

    def open(self, host: Host) -> Target:
        return SerialTarget(self, host, partial(SerialPort, self.port, self.baud, "--port"))


class MemoryPlan(NamedTuple):
    examples: int
    arena_bytes: int


def plan_memory(
    settings: SerialSettings,
    pool_bytes: Mapping[str, int],
    file_bytes: int,
    example_bytes: int,
    examples: int,
) -> MemoryPlan:
    """The weights must fit whole. Of a bank that does not, the first examples are kept.

    The arena takes all that is left of its memory, unless the rig sets its size. Inputs that
    share that memory leave it at least half.
    """
    free = {place: size // CHUNK_BYTES * CHUNK_BYTES for place, size in pool_bytes.items()}

    def take(what: str, size: int, place: str, setting: str) -> None:
        if size > free[place]:
            raise NotDeployed(
                "memory",
                f"{what} takes {size:,} bytes, and {free[place]:,} of {place.upper()} are free. "
                f"A rig with another `{setting}` may hold it",
            )
        free[place] -= messages.whole_chunks(size)

    take("The file", file_bytes, settings.weights_in, "weights_in")
    if settings.arena_bytes:
        take("The rig's arena", settings.arena_bytes, settings.arena_in, "arena_in")
    shared = settings.inputs_in == settings.arena_in and not settings.arena_bytes
    for_inputs = free[settings.inputs_in] // 2 if shared else free[settings.inputs_in]
    examples = max(1, min(examples, for_inputs // max(example_bytes, 1)))
    take("One input", examples * example_bytes, settings.inputs_in, "inputs_in")
    return MemoryPlan(examples, settings.arena_bytes or free[settings.arena_in])


class SerialTarget:
    runtime: Literal["litert", "tflm"] = "tflm"

    def __init__(self, settings: SerialSettings, host: Host, open_port: Callable[[], Port]) -> None:
        self._settings, self._wanted_hz, self._clock = settings, host.rig.frequency_hz, host.clock
        advice = _CHIPS.get(settings.chip or "", Chip()).silence_advice
        timeouts_s = settings.connect_timeout_s, host.rig.timeout_s
        self._link = Connection(open_port, messages.RUNNER, host.clock, *timeouts_s, advice)
        self.facts = facts = self._link.greet()
        self._chip = _CHIPS.get(facts["board"], Chip())
        self._warned_of: set[Path] = set()
        self.machine: str | None = sha256_json([facts["board"], facts["serial"]])[:12]
        self.software = {"firmware": facts["build"], "kernels": facts["kernels"]}
        self.pool_bytes = {place: int(facts[f"{place}_bytes"]) for place in PLACES}
        self._inference_s = _FIRST_INFERENCE_S
        self._require_memories()

    def hardware(self) -> dict[str, str]:
        pools = (f"{size // 1024:,} KiB of {place}" for place, size in self.pool_bytes.items())
        facts = {"board": self.facts["board"], "memory": ", ".join(pools)}
        return facts | self._chip.hardware(self.facts)

    def checks(self, rules: Validity) -> Iterator[Finding]:
        facts, hardware, cpu_hz = self.facts, self.hardware(), int(self.facts["cpu_hz"])
        about = f"{hardware['board']}, build {facts['build']}, {facts['kernels']} kernels"
        yield Finding("ok", "target", f"{about}, {cpu_hz / 1e6:.0f} MHz.")
        for fault in rules.frequency_faults(cpu_hz, self._wanted_hz):
            yield Finding("fail", "clock", f"{fault.detail} {self._chip.clock_advice}")
        yield from self._chip.checks(facts)
        yield Finding("ok", "memory", f"{hardware['memory']}.")

    def load(self, path: Path, inputs: Sequence[Array]) -> Deployment:
        settings, model = self._settings, path.read_bytes()
        profile = self._checked(path).profile
        rows = [np.ascontiguousarray(bank).reshape(len(bank), -1).view(np.uint8) for bank in inputs]
        bank = np.hstack(rows) if rows else np.empty((1, 0), np.uint8)
        plan = plan_memory(settings, self.pool_bytes, len(model), bank.shape[1], len(bank))
        examples = bank[: plan.examples].tobytes()
        self._output = profile.outputs[0]
        self._arena_bytes, self._inference_s = plan.arena_bytes, _FIRST_INFERENCE_S

        self._require_same_board()
        with self._explaining_failures():
            placement = messages.PLACEMENT.pack(
                *(PLACES.index(settings.inputs_in), len(examples)),
                *(PLACES.index(settings.weights_in), len(model)),
                *(PLACES.index(settings.arena_in), plan.arena_bytes),
            )
            self._link.request(Kind.PLACE, placement)
            self._upload(Region.INPUTS, examples)
            self._upload(Region.WEIGHTS, model)
            loaded = messages.LOADED.unpack(self._link.request(Kind.LOAD, takes_s=_LOAD_S))
            arena_bytes, example_bytes, self._output_bytes, *places = loaded
            if example_bytes != bank.shape[1]:
                raise NotDeployed(
                    "runtime",
                    f"The board's inputs take {example_bytes:,} bytes, not {bank.shape[1]:,}",
                )
            self._infer_once(0)
            copying = messages.RUN.pack(plan.examples, plan.examples, 0, False)
            _, copy_us, _, _ = messages.RAN.unpack(self._link.request(Kind.RUN, copying))
        where = [f"{region.name.lower()}={PLACES[places[region]]}" for region in reversed(Region)]
        if plan.examples < len(bank):
            where.append(f"held={plan.examples}/{len(bank)}")
        return Deployment(
            examples=plan.examples,
            copy_s=copy_us / 1e6 / plan.examples,
            arena_bytes=arena_bytes,
            controls={
                "runtime": "tflm",
                "delegate": self.facts["kernels"],
                "threads": 1,
                "placement": " ".join(where),
            },
        )

    def outputs(self, examples: int) -> Array:
        received = bytearray()
        with self._explaining_failures():
            for example in range(examples):
                self._infer_once(example)
                for offset in range(0, self._output_bytes, CHUNK_BYTES):
                    received += self._link.request(Kind.OUTPUT, U32.pack(offset))
        return np.frombuffer(received, self._output.dtype).reshape(examples, *self._output.shape)

    def idle(self, seconds: float, marked: bool = False) -> Window:
        request = messages.IDLE.pack(round(seconds * 1000), marked)
        reply, sent_s, answered_s = self._time(Kind.IDLE, request, seconds)
        return Window(sent_s, answered_s, own_s=U64.unpack(reply)[0] / 1e6, marked=marked)

    def infer(self, inferences: int, examples: int) -> Window:
        request = messages.RUN.pack(inferences, examples, _PAUSE_MS, True)
        takes_s = inferences * self._inference_s * _SLOWDOWN
        reply, sent_s, answered_s = self._time(Kind.RUN, request, takes_s)
        before_us, active_us, after_us, cpu_hz = messages.RAN.unpack(reply)
        # Later examples may take longer than the one that was timed alone.
        self._inference_s = max(self._inference_s, active_us / 1e6 / inferences)
        return Window(
            sent_s + before_us / 1e6,
            answered_s - after_us / 1e6,
            own_s=active_us / 1e6,
            frequency_hz=cpu_hz,
            marked=True,
        )

    def close(self) -> None:
        self._link.close()

    def _require_memories(self) -> None:
        settings, pools = self._settings, self.pool_bytes
        absent = [key for key in _PLACEMENTS if not pools[getattr(settings, key)]]
        if not absent:
            return
        self.close()
        place, spare = getattr(settings, absent[0]), "flash" if pools["flash"] else "sram"
        flags = " ".join(f"--set {key}={'sram' if key == 'arena_in' else spare}" for key in absent)
        advice = self._chip.memory_advice if place == "psram" else Chip.memory_advice
        raise OpjouleError(
            f"The rig has {absent[0]}: {place}, but the board reports no {place.upper()}. "
            f"{advice} Otherwise use `{flags}`."
        )

    @sparing_other_models()
    def _checked(self, path: Path) -> LoadedModel:
        """Refuse, before any upload, a model that this firmware is known to lack or get wrong."""
        model = load_model(ModelFile(path))
        if lacking := model.profile.operator_names - set(self.facts["operators"].split()):
            raise NotDeployed(
                "operator",
                f"The firmware lacks {', '.join(sorted(lacking))}. If TFLite Micro has a kernel, "
                "add it in firmware/runner/operators.h",
            )
        if not (named := " ".join(self._chip.kernel_faults(self.facts, model))):
            return model
        if not self._settings.try_faulty_layers:
            advice = "To upload it all the same, use `--set try_faulty_layers=true`."
            raise NotDeployed("faulty_layer", f"{named} {advice}")
        if path not in self._warned_of:
            self._warned_of.add(path)
            _log.warning(f"{path.name}: {named}")
        return model

    def _require_same_board(self) -> None:
        facts = self._link.greet()
        if changed := [key for key in _IDENTITY if facts[key] != self.facts[key]]:
            raise OpjouleError(
                f"The board on {self._link.port_name} now reports another {', '.join(changed)} "
                "than when this run began. Put the first board and firmware back to resume."
            )

    def _upload(self, region: Region, content: bytes) -> None:
        """Nothing is sent if the board already holds it, as it does the last model's bank."""

        def held() -> bool:
            reply = self._link.request(Kind.CHECKSUM, bytes([region]), _CHECKSUM_S)
            return reply == U32.pack(zlib.crc32(content))

        if held():
            return
        for offset in range(0, len(content), CHUNK_BYTES):
            chunk = messages.WRITE.pack(region, offset) + content[offset : offset + CHUNK_BYTES]
            self._link.request(Kind.WRITE, chunk, takes_s=10 * len(chunk) / self._settings.baud)
        if not held():
            raise Fault(
                "bad_memory",
                f"The {region.name.lower()} changed in the board's memory after a clean upload. "
                "Check its supply, and the firmware's memory settings.",
            )

    def _infer_once(self, example: int) -> None:
        reply = self._link.request(Kind.INFER, U32.pack(example), self._inference_s * _SLOWDOWN)
        self._inference_s = U64.unpack(reply)[0] / 1e6

    def _time(self, kind: Kind, payload: bytes, takes_s: float) -> tuple[bytes, float, float]:
        self._link.ensure_open()
        sent_s = self._clock.monotonic()
        with self._explaining_failures():
            reply = self._link.request(kind, payload, takes_s, once=True)
        return reply, sent_s, self._clock.monotonic()

    @contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        """Tells what is the model's fault from what is the rig's."""
        try:
            yield
        except Rebooted as reboot:
            if reboot.cause != "a crash":
                raise
            detail = f"{reboot} Too small an arena can do that, as can a faulty kernel."
            raise NotDeployed("crash", f"{detail} {self._chip.crash_advice}".rstrip()) from None
        except Refusal as refusal:
            raise self._explain(refusal) from None

    def _explain(self, refusal: Refusal) -> Fault:
        words = f": {refusal.words}" if refusal.words else ""
        match refusal.status:
            case Status.ARENA_TOO_SMALL:
                known = refusal.arena_bytes > self._arena_bytes
                need = f"{refusal.arena_bytes:,} bytes, not" if known else "more bytes than"
                roomier = self._settings.arena_in == "sram" and self.pool_bytes["psram"]
                advice = " `--set arena_in=psram` gives more room, and is slower." * bool(roomier)
                return NotDeployed(
                    "memory",
                    f"Its arena needs {need} the {self._arena_bytes:,} in "
                    f"{self._settings.arena_in.upper()}{words.rstrip('.')}.{advice}",
                    refusal.arena_bytes or None,
                )
            case Status.CORRUPT_MODEL:
                return NotDeployed("corrupt", f"The file fails the board's checks{words}")
            case Status.UNKNOWN_OPERATOR:
                return NotDeployed("operator", f"The firmware lacks a kernel{words}")
            case Status.UNSUPPORTED_MODEL | Status.INVOKE_FAILED:
                return NotDeployed("runtime", f"The board cannot run it{words}")
            case Status.NOT_READY:  # it has forgotten the model, and its announcement was lost
                return Rebooted(self._link.port_name, "an unknown cause")
            case Status.FLASH_FAILED:
                return Fault("bad_memory", "The board could not write to its flash.")
            case status:
                return Fault("refused", f"The board refused a request, with status {status}.")
