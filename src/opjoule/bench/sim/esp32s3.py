"""The runner firmware on an ESP32-S3, with ESP-NN's faults and those of a board on a cable."""

import errno
import math
import tempfile
import zlib
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from opjoule.bench.faults import NotDeployed, sparing_other_models
from opjoule.bench.inputs import Array
from opjoule.bench.interfaces import Deployment, Target
from opjoule.bench.link import messages
from opjoule.bench.link.messages import CHUNK_BYTES, U32, U64, Kind, Region, Status
from opjoule.bench.settings import Host
from opjoule.bench.sim.line import Hang, Reboot, Refuse, SimulatedLine, hello
from opjoule.bench.sim.simulation import Simulation
from opjoule.bench.targets import esp32s3
from opjoule.bench.targets.microcontroller import SerialSettings, SerialTarget
from opjoule.common.notices import Notice
from opjoule.graph.file import ModelFile
from opjoule.graph.profile import load_model
from opjoule.runtimes.fits import Runtime, arena_bytes, faults

POOL_BYTES = {
    "sram": esp32s3.SRAM_BYTES,
    "psram": esp32s3.PSRAM_BYTES,
    "flash": esp32s3.FLASH_BYTES,
}
_CLOCKS_HZ = (240_000_000, 160_000_000, 80_000_000)
_MODELS_KEPT = 128
_COPY_BYTES_PER_US = 40  # out of PSRAM


class SimulatedEsp32s3(SerialTarget):
    """The real target, which also tells the simulation whose planted cost applies."""

    def __init__(
        self, settings: SerialSettings, host: Host, simulation: Simulation, runtime: Target
    ) -> None:
        self._simulation, firmware = simulation, SimulatedFirmware(simulation, runtime)
        port = "the simulated board's port"
        line = SimulatedLine(port, firmware, simulation.clock, settings.baud)
        super().__init__(settings, host, lambda: line)

    def hardware(self) -> dict[str, str]:
        return super().hardware() | {"board": "simulated esp32s3"}

    def load(self, path: Path, inputs: Sequence[Array]) -> Deployment:
        self._simulation.load(path)
        return super().load(path, inputs)


class SimulatedFirmware:
    """Answers the link's requests. A real `runtime` runs the bytes that arrived."""

    def __init__(self, simulation: Simulation, runtime: Target) -> None:
        self._simulation, self._runtime, self._loads = simulation, runtime, 0
        self._outputs: dict[tuple[int, int], bytes] = {}  # by the hashes of model and example
        sim = simulation.settings
        self._kernels: Runtime = sim.kernels or "esp-nn"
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
            operators=esp32s3.OPERATORS,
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
        found, needed = _faults_and_arena(self._model, self._kernels)
        if refusals := [fault for fault in found if fault.code == "refused"]:
            raise Refuse(Status.UNSUPPORTED_MODEL, " ".join(refusals))
        if needed > self._arena_bytes:
            raise Refuse(Status.ARENA_TOO_SMALL, arena_bytes=needed)
        self._effects = {fault.code for fault in found if fault.fields["library"] != "tflm"}
        self._example_bytes = int(self._simulation.model.profile.totals["input_bytes"])
        output_bytes = len(self._output_for(0))
        return messages.LOADED.pack(needed, self._example_bytes, output_bytes, *self._places)

    def _infer(self, payload: bytes) -> bytes:
        if "crash" in self._effects:
            raise Reboot("a crash")
        self._output, sim = self._output_for(*U32.unpack(payload)), self._simulation.settings
        chosen = self._loads in (sim.fault_trials or [self._loads])
        if "wrong_outputs" in self._effects or (sim.fault == "wrong_outputs" and chosen):
            self._output = bytes(byte ^ 0x40 for byte in self._output)
        start_s, end_s = self._simulation.infer(1)
        return U64.pack(_micros(end_s - start_s))

    def _output_for(self, index: int) -> bytes:
        example = self._memory[Region.INPUTS][index * self._example_bytes :][: self._example_bytes]
        model, key = self._simulation.model, (hash(self._model), hash(bytes(example)))
        if self._runtime.runtime != "tflm" and model.tflm_outputs is not None:
            return bytes(model.tflm_outputs[index].tobytes())
        if key not in self._outputs:
            inputs = []
            for port in model.profile.inputs:
                values = np.frombuffer(example, port.dtype, math.prod(port.shape))
                inputs.append(values.reshape(1, *port.shape))
                example = example[values.nbytes :]
            self._outputs[key] = self._invoke(inputs)
        return self._outputs[key]

    def _invoke(self, inputs: Sequence[Array]) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "model.tflite")).write_bytes(self._model)
            try:
                self._runtime.load(path, inputs)
                return self._runtime.outputs(1).tobytes()
            except NotDeployed as refusal:
                raise Refuse(Status.UNSUPPORTED_MODEL, refusal.detail) from None

    def _idle(self, payload: bytes) -> bytes:
        duration_ms, marked = messages.IDLE.unpack(payload)
        start_s = self._simulation.clock.now_s
        self._simulation.clock.sleep(duration_ms / 1000)
        if marked:
            self._mark(start_s)
        return U64.pack(duration_ms * 1000)

    def _run(self, payload: bytes) -> bytes:
        inferences, _, pause_ms, invoking = messages.RUN.unpack(payload)
        simulation = self._simulation
        simulation.clock.sleep(pause_ms / 1000)
        start_s = simulation.clock.now_s
        if invoking:
            simulation.infer(inferences)
            self._mark(start_s)
        else:
            simulation.clock.sleep(inferences * self._example_bytes / _COPY_BYTES_PER_US / 1e6)
        active_us = _micros(simulation.clock.now_s - start_s)
        if simulation.recording:
            self._inject()
        simulation.clock.sleep(pause_ms / 1000)
        return messages.RAN.pack(pause_ms * 1000, active_us, pause_ms * 1000, self._cpu_hz())

    def _mark(self, start_s: float) -> None:
        if not self._simulation.failing("no_marker"):
            self._simulation.marker_edges_s = start_s, self._simulation.clock.now_s

    def _inject(self) -> None:
        failing = self._simulation.failing
        if failing("reboot"):
            raise Reboot("a brown-out")
        if failing("hang"):
            raise Hang
        if failing("unplugged"):
            self.reset()
            raise OSError(errno.EIO, "unplugged")

    def _cpu_hz(self) -> int:
        """The firmware is built for the rig's clock, if the chip has it."""
        wanted = self._simulation.rig.frequency_hz
        clocks = sorted(_CLOCKS_HZ, key=lambda clock_hz: clock_hz != wanted)
        return clocks[self._simulation.failing("clock_off_target")]


@lru_cache(_MODELS_KEPT)
@sparing_other_models()
def _faults_and_arena(content: bytes, kernels: Runtime) -> tuple[list[Notice], int]:
    model = load_model(ModelFile(content))
    found = faults(model, kernels, patched=True, stack_bytes=esp32s3.STACK_BYTES)
    return found, arena_bytes(model, kernels)


def _pool_bytes(psram_mb: int | None, flash_mb: int | None) -> dict[str, int]:
    """The free memories of a module with this much of each. None stands for 8 MB."""
    pools = dict(POOL_BYTES)
    for place, size_mb in {"psram": psram_mb, "flash": flash_mb}.items():
        if size_mb is not None:
            pools[place] = max(pools[place] + (size_mb - 8) * 2**20, 0)
    if not pools["psram"]:
        pools["sram"] = esp32s3.SRAM_WITHOUT_PSRAM_BYTES
    return pools


def _micros(seconds: float) -> int:
    return round(seconds * 1e6)
