"""From a rig's settings to its working parts."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import chain
from pathlib import Path

from opjoule.bench import machine, validity
from opjoule.bench.board import Board
from opjoule.bench.clock import Clock
from opjoule.bench.meters.base import Meter, Samples
from opjoule.bench.parts import hardware_of
from opjoule.bench.rigs import unavailable
from opjoule.bench.settings import RigSettings
from opjoule.bench.sim.pi import SimulatedPi
from opjoule.bench.sim.world import World
from opjoule.bench.system import Linux, System
from opjoule.bench.targets.base import Target
from opjoule.bench.targets.isolated import IsolatedTarget
from opjoule.bench.targets.tflm import TflmRunner
from opjoule.campaign.conditions import Condition
from opjoule.common.errors import OpjouleError
from opjoule.records.identity import Identity, rig_identity

_log = logging.getLogger(__name__)
_ORACLE_TIMEOUT_S = 300.0
_FEW_SAMPLES = 100


@dataclass(frozen=True)
class Instruments:
    clock: Clock
    system: System
    board: Board
    target: Target
    oracle: Target | None  # gives a board's reference outputs, for files that come without them
    meter: Meter | None
    # Simulated rigs only: decides what these conditions cost, and writes it in the named file.
    plant: Callable[[Sequence[Condition], Path], None] | None

    def machine(self) -> str:
        """A stable name for whatever runs the inferences."""
        return self.target.machine or machine.machine_id(self.system)

    def identity(self, rig: RigSettings) -> Identity:
        physical = rig.physical()
        for kind in ("target", "meter"):
            if physical[kind] == "own":
                physical[kind] = type(getattr(self, kind)).__qualname__
        return rig_identity(physical, self.machine(), self.target.software)

    def hardware(self, rig: RigSettings) -> dict[str, str]:
        """What the parts say of themselves, and the user's notes."""
        facts = {"board": "simulated"} if rig.simulated else {}
        if not self.target.machine:  # else this computer is outside the measurement
            facts = machine.hardware(self.system)
        notes = {"supply": rig.supply, "cooling": rig.cooling, "attached": rig.attached}
        return facts | hardware_of(self.target) | hardware_of(self.meter) | notes

    def check_ready(self, rig: RigSettings) -> None:
        """Refuse a rig that could give no sound trial, before a campaign is begun."""
        self.board.check_readable()
        doubts = list(self.board.doubts())
        if meter := self.meter:
            idle = record(meter, self.clock, max(0.25, 4 * meter.period_s))
            limited = self.board.with_known_limits()
            for fault in chain(validity.wiring_faults(idle), validity.shunt_faults(idle, limited)):
                raise fault
            doubts += validity.idle_current_findings(idle, limited)
            if (samples := rig.window_s / meter.period_s) < _FEW_SAMPLES:
                _log.warning(
                    f"a {rig.window_s:g} s window holds only {samples:.0f} of this meter's "
                    "samples, so its edges can cost over 1% of the energy. Lengthen it with "
                    "--window."
                )
        for doubt in doubts:
            _log.warning(doubt.text)


class Parts:
    """Opens a rig's parts one at a time, for the commands that must go on without some."""

    def __init__(self, rig: RigSettings, seed: int) -> None:
        self.rig = rig
        self.world = World(rig, seed) if rig.simulated else None
        self.clock: Clock = self.world.clock if self.world else time
        self.system: System = SimulatedPi(self.world) if self.world else Linux(Path(rig.sysfs))
        self.board = Board(rig, self.system, self.clock)

    def target(self) -> Target:
        if reason := unavailable(self.rig):
            raise OpjouleError(f"Rig {self.rig.name} cannot run here: {reason}")
        return self.rig.target_settings.open(self)

    def tflm(self) -> Target | None:
        """TFLite Micro on this computer, if it is installed. It starts when first used."""
        if not find_spec("tflite_micro"):
            return None
        return IsolatedTarget(TflmRunner, "tflm", {}, None, _ORACLE_TIMEOUT_S)

    def meter(self) -> Meter:
        return self.rig.meter_settings.open(self)

    def core(self, key: str) -> int | None:
        """The core that this setting names, if a process is to be kept on it."""
        core: int | None = None if self.world else getattr(self.rig, key)
        if core is None:
            return None
        if not hasattr(os, "sched_setaffinity"):
            raise OpjouleError(
                f"Rig {self.rig.name} has {key} {core}, and only Linux keeps a process on one "
                f"core. Run it on its own board, or use `--set {key}=null`."
            )
        if core >= (cores := os.cpu_count() or 1):
            raise OpjouleError(
                f"Rig {self.rig.name} has {key} {core}, and this machine's cores are 0 to "
                f"{cores - 1}. Run it on its own board, or choose another with `--set {key}=N`."
            )
        if key == "inference_core" and self.rig.threads > cores:
            raise OpjouleError(
                f"Rig {self.rig.name} keeps each of its {self.rig.threads} threads on a core, and "
                f"this machine has {cores}. Use fewer threads, or `--set {key}=null`."
            )
        return core


@contextmanager
def open_instruments(
    rig: RigSettings, seed: int, meter: Meter | None = None, target: Target | None = None
) -> Iterator[Instruments]:
    """A meter or target that is passed stays the caller's to close. See `with_own_parts`."""
    parts = Parts(rig, seed)
    parts.board.check_model()
    with ExitStack() as stack:
        if target is None:
            target = stack.enter_context(closing(parts.target()))
        if oracle := parts.tflm() if rig.target_settings.needs_oracle else None:
            stack.callback(oracle.close)
        if meter is None and rig.metered:
            meter = stack.enter_context(closing(parts.meter()))
        plant = parts.world.plant if parts.world else None
        yield Instruments(parts.clock, parts.system, parts.board, target, oracle, meter, plant)


def record(meter: Meter, clock: Clock, seconds: float) -> Samples:
    meter.start()
    clock.sleep(seconds)
    return meter.stop()
