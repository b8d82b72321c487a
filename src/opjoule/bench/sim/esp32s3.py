"""The runner firmware on an ESP32-S3, with ESP-NN's faults and those of a board on a cable."""

import errno
import zlib
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path

from opjoule.bench.inputs import Array
from opjoule.bench.link import messages
from opjoule.bench.link.messages import CHUNK_BYTES, U32, U64, Kind, Region, Status
from opjoule.bench.sim.inference import SimulatedInference
from opjoule.bench.sim.line import Hang, Reboot, Refuse, SimulatedLine, hello
from opjoule.bench.sim.world import World
from opjoule.bench.targets.base import Deployment, Target
from opjoule.bench.targets.serial_board import SerialTarget
from opjoule.runtimes import esp32s3
from opjoule.runtimes.assess import Kernels, assess

POOL_BYTES = {
    "sram": esp32s3.SRAM_BYTES,
    "psram": esp32s3.PSRAM_BYTES,
    "flash": esp32s3.FLASH_BYTES,
}
OPERATORS = esp32s3.OPERATORS
_CLOCKS_HZ = (240_000_000, 160_000_000, 80_000_000)
_MODELS_KEPT = 128
_COPY_BYTES_PER_US = 40  # out of PSRAM


class SimulatedEsp32s3(SerialTarget):
    """The real target, which also tells the world whose planted cost applies."""

    def __init__(self, world: World, runtime: Target | None) -> None:
        self._world, self._inference = world, SimulatedInference(runtime)
        firmware = _Firmware(world, self._inference)
        line = SimulatedLine("the simulated board's port", firmware, world.clock, world.rig.baud)
        super().__init__(world.rig, lambda: line, world.clock)

    def hardware(self) -> dict[str, str]:
        return super().hardware() | {"board": "simulated esp32s3"}

    def load(self, path: Path, inputs: Sequence[Array]) -> Deployment:
        self._world.load(path)
        return super().load(path, inputs)

    def close(self) -> None:
        super().close()
        self._inference.close()


class _Firmware:
    def __init__(self, world: World, inference: SimulatedInference) -> None:
        self._world, self._inference, self._loads = world, inference, 0
        sim = world.settings
        self._kernels: Kernels = sim.kernels or "esp-nn"
        self._assess = lru_cache(_MODELS_KEPT)(lambda model: assess(model, self._kernels))
        self._pool_bytes = _pool_bytes(sim.psram_mb, sim.flash_mb)
        self._handlers: dict[int, Callable[[bytes], bytes]] = {
            Kind.HELLO: self._hello,
            Kind.PLACE: self._place,
            Kind.WRITE: self._write,
            Kind.CHECKSUM: lambda region: U32.pack(zlib.crc32(self._memory[region[0]])),
            Kind.LOAD: self._load,
            Kind.INFER: self._infer,
            Kind.OUTPUT: lambda offset: self._output[U32.unpack(offset)[0] :][:CHUNK_BYTES],
            Kind.IDLE: self._idle,
            Kind.RUN: self._run,
        }
        self.reset()

    def reset(self) -> None:
        self._memory = [bytearray(), bytearray()]

    def streamed(self) -> bytes:
        return b""

    def answer(self, kind: int, payload: bytes) -> bytes:
        return self._handlers[kind](payload)

    def _hello(self, _: bytes) -> bytes:
        return hello(
            messages.RUNNER,
            board="esp32s3",
            serial=0,
            build="simulated",
            kernels=self._kernels,
            stack_bytes=esp32s3.STACK_BYTES,
            cpu_hz=self._cpu_hz(),
            operators=OPERATORS,
            **{f"{place}_bytes": size for place, size in self._pool_bytes.items()},
        )

    def _place(self, payload: bytes) -> bytes:
        fields = messages.PLACEMENT.unpack(payload)
        self._places, (*sizes, self._arena_bytes) = fields[::2], fields[1::2]
        for place, pool_bytes in enumerate(self._pool_bytes.values()):
            asked = (
                size for at, size in zip(self._places, fields[1::2], strict=True) if at == place
            )
            if sum(map(messages.whole_chunks, asked)) > pool_bytes:
                raise Refuse(Status.NO_ROOM)
        self._memory = [
            old[:size].ljust(size) for old, size in zip(self._memory, sizes, strict=True)
        ]
        return b""

    def _write(self, payload: bytes) -> bytes:
        region, offset = messages.WRITE.unpack_from(payload)
        chunk = payload[messages.WRITE.size :]
        self._memory[region][offset : offset + len(chunk)] = chunk
        return b""

    def _load(self, _: bytes) -> bytes:
        self._loads, self._model = self._loads + 1, bytes(self._memory[Region.WEIGHTS])
        profile, found = self._world.condition.profile, self._assess(self._model)
        if found.refusals:
            raise Refuse(Status.UNSUPPORTED_MODEL, " ".join(found.refusals))
        if (needed := found.arena_bytes) > self._arena_bytes:
            raise Refuse(Status.ARENA_TOO_SMALL, arena_bytes=needed)
        self._effects = {layer.effect for layer in found.faults}
        self._example_bytes = int(profile.totals["input_bytes"])
        output_bytes = len(self._output_for(0))
        return messages.LOADED.pack(needed, self._example_bytes, output_bytes, *self._places)

    def _infer(self, payload: bytes) -> bytes:
        if "crash" in self._effects:
            raise Reboot("a crash")
        self._output, sim = self._output_for(*U32.unpack(payload)), self._world.settings
        chosen = self._loads in (sim.fault_trials or [self._loads])
        if "wrong_outputs" in self._effects or (sim.fault == "wrong_outputs" and chosen):
            self._output = bytes(byte ^ 0x40 for byte in self._output)
        start_s, end_s = self._world.infer(1)
        return U64.pack(_micros(end_s - start_s))

    def _output_for(self, index: int) -> bytes:
        example = self._memory[Region.INPUTS][index * self._example_bytes :][: self._example_bytes]
        return self._inference.output(self._world.condition, self._model, bytes(example), index)

    def _idle(self, payload: bytes) -> bytes:
        duration_ms, marked = messages.IDLE.unpack(payload)
        start_s = self._world.clock.now_s
        self._world.clock.sleep(duration_ms / 1000)
        if marked:
            self._mark(start_s)
        return U64.pack(duration_ms * 1000)

    def _run(self, payload: bytes) -> bytes:
        inferences, _, pause_ms, invoking = messages.RUN.unpack(payload)
        world = self._world
        world.clock.sleep(pause_ms / 1000)
        start_s = world.clock.now_s
        if invoking:
            world.infer(inferences)
            self._mark(start_s)
        else:
            world.clock.sleep(inferences * self._example_bytes / _COPY_BYTES_PER_US / 1e6)
        active_us = _micros(world.clock.now_s - start_s)
        if world.recording:
            self._inject()
        world.clock.sleep(pause_ms / 1000)
        return messages.RAN.pack(pause_ms * 1000, active_us, pause_ms * 1000, self._cpu_hz())

    def _mark(self, start_s: float) -> None:
        if not self._world.failing("no_marker"):
            self._world.marker_edges_s = start_s, self._world.clock.now_s

    def _inject(self) -> None:
        failing = self._world.failing
        if failing("reboot"):
            raise Reboot("a brown-out")
        if failing("hang"):
            raise Hang
        if failing("unplugged"):
            self.reset()
            raise OSError(errno.EIO, "unplugged")

    def _cpu_hz(self) -> int:
        """The firmware is built for the rig's clock, if the chip has it."""
        wanted = self._world.rig.frequency_hz
        clocks = sorted(_CLOCKS_HZ, key=lambda clock_hz: clock_hz != wanted)
        return clocks[self._world.failing("clock_off_target")]


def _pool_bytes(psram_mb: int | None, flash_mb: int | None) -> dict[str, int]:
    """Of another module than the one with 8 MB of each."""
    pools = dict(POOL_BYTES)
    for place, size_mb in {"psram": psram_mb, "flash": flash_mb}.items():
        if size_mb is not None:
            pools[place] = max(pools[place] + (size_mb - 8) * 2**20, 0)
    if not pools["psram"]:
        pools["sram"] = esp32s3.SRAM_WITHOUT_PSRAM_BYTES
    return pools


def _micros(seconds: float) -> int:
    return round(seconds * 1e6)
