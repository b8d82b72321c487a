"""A rig's working parts, and the lock that keeps them to one command at a time."""

import os
import tempfile
import time
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from functools import cached_property
from pathlib import Path

from opjoule.bench import system
from opjoule.bench.interfaces import Clock, Meter, Samples, Target, hardware_of
from opjoule.bench.rigs import METERS
from opjoule.bench.settings import Host, RigSettings
from opjoule.bench.system import System
from opjoule.bench.targets.host import open_oracle
from opjoule.common.errors import OpjouleError
from opjoule.common.files import sha256_json
from opjoule.records.identity import Identity, rig_identity
from opjoule.records.lock import held


class Instruments(ExitStack):
    """Opens each part when it is first used, since `doctor` must go on without some.

    A `meter` or `target` that is passed takes the place of the rig's, and is the caller's to close.
    """

    def __init__(
        self, rig: RigSettings, meter: Meter | None = None, target: Target | None = None
    ) -> None:
        super().__init__()
        self.rig, self._own_meter, self._own_target = rig, meter, target
        self.system, self.clock = self._computer()
        self.host = Host(rig, self.system, self.clock, METERS)
        self.board = rig.board.open(self.host)

    @cached_property
    def target(self) -> Target:
        if self._own_target is not None:
            return self._own_target
        if reason := self.rig.target.unavailable():
            raise OpjouleError(f"Rig {self.rig.name} cannot run here: {reason}")
        return self.enter_context(closing(self._open_target()))

    @cached_property
    def meter(self) -> Meter | None:
        if self._own_meter is not None or not self.rig.metered:
            return self._own_meter
        return self.enter_context(closing(self._open_meter()))

    @cached_property
    def oracle(self) -> Target:
        """Gives a microcontroller's reference outputs, for files that come without them."""
        return self.enter_context(closing(open_oracle()))

    def record(self, seconds: float) -> Samples:
        """What the meter reads while nothing runs."""
        assert self.meter
        self.meter.start()
        self.clock.sleep(seconds)
        return self.meter.stop()

    def machine(self) -> str:
        """A stable name for whatever runs the inferences."""
        return self.target.machine or system.machine_id(self.system)

    def identity(self) -> Identity:
        passed = {"target": self._own_target, "meter": self._own_meter}
        own = {role: type(part).__qualname__ for role, part in passed.items() if part is not None}
        return rig_identity(self.rig.physical() | own, self.machine(), self.target.software)

    def hardware(self) -> dict[str, str]:
        """What the parts say of themselves, and the user's notes."""
        rig = self.rig
        facts = {"board": "simulated"} if rig.simulated else {}
        if not self.target.machine:  # else this computer is outside the measurement
            facts = system.hardware(self.system)
        notes = {"supply": rig.supply, "cooling": rig.cooling, "attached": rig.attached}
        return facts | hardware_of(self.target) | hardware_of(self.meter) | notes

    def _computer(self) -> tuple[System, Clock]:
        return System(Path(self.rig.sysfs)), time

    def _open_target(self) -> Target:
        return self.rig.target.open(self.host)

    def _open_meter(self) -> Meter:
        return self.rig.meter.open(self.host)


def reserved(rig: RigSettings, campaigns: Path | None) -> AbstractContextManager[None]:
    """Hold the rig against a second user. The system lets go of it if this process is killed.

    All rigs that measure this computer are one rig. A simulated one exists once per folder.
    """
    if not rig.simulated:
        name = rig.name if rig.board.kind == "none" else "this-computer"
    elif campaigns:
        name = sha256_json([rig.name, str(campaigns.resolve())])[:16]
    else:
        return nullcontext()
    folder = Path(os.environ.get("OPJOULE_LOCK_DIR") or tempfile.gettempdir())
    path = folder / f"opjoule-{name}.lock"
    busy = f"Rig {rig.name} is busy: another opjoule command is measuring on it and holds {path}."
    return held(path, busy)
