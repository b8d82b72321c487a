"""What a rig is: its own settings, and those of its target, meter and board.

Users write them all as flat keys, which `rigs.py` sorts out. docs/rigs.md lists every one.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator

from opjoule.bench.interfaces import Board, Clock, Limits, Meter, Target
from opjoule.bench.system import System
from opjoule.bench.thresholds import Count
from opjoule.common.errors import OpjouleError
from opjoule.common.settings import Mark, Note, Physical, Protocol, Settings, Share
from opjoule.records.freeze import Precision

Seconds = Annotated[float, Field(ge=0, le=3600)]
SimFault = Literal[
    "no_chip",
    "other_chip",
    "swapped_leads",
    "read_errors",
    "chip_reset",
    "stuck",
    "saturation",
    "gaps",
    "dead_logger",
    "throttling",
    "under_voltage",
    "clock_off_target",
    "idle_step",
    "full_disk",
    "no_rights",
    # Of a board on a serial port, and of its Nano.
    "reboot",
    "hang",
    "unplugged",
    "no_marker",
    "wrong_outputs",
    "meter_clock",
]


class PartSettings(Settings):
    """The settings of a target, meter or board, each marked `Physical`, `Protocol` or `Note`."""

    kind: str = Field(default="none", exclude=True)  # the name by which the rig chose it

    def check_fit(self, rig: "RigSettings") -> None:
        """Raise a ValueError if this part cannot serve in that rig."""


class MeterSettings(PartSettings):
    """A kind of meter. The base class stands for no meter, or for one that a program passes."""

    own_clock: ClassVar[bool] = False  # then only a target's marker can check its times
    clock_advice: ClassVar[str] = ""  # for when that check fails

    @property
    def limits(self) -> Limits | None:
        """None for a meter that cannot be read without its load."""
        return None

    @property
    def polling_core(self) -> int | None:
        """The core of this computer that reading the meter keeps busy."""
        return None

    def open(self, host: "Host") -> Meter:
        raise _not_passed("meter")


class TargetSettings(PartSettings):
    """A kind of target. The base class stands for one that a program passes."""

    marks: ClassVar[bool] = False  # it raises a marker pin for the length of a window
    interleaves: ClassVar[bool] = False  # it is one of this computer's, and can be timed steadily
    needs_oracle: ClassVar[bool] = False  # a runtime on this computer checks its outputs

    def unavailable(self) -> str | None:
        """Why this machine lacks the software to run it. Wiring is `doctor`'s job."""
        return None

    def open(self, host: "Host") -> Target:
        raise _not_passed("target")


class BoardSettings(PartSettings):
    """A kind of board. The base class stands for one that can be neither read nor set."""

    def open(self, host: "Host") -> Board:
        return Board()


class SimSettings(Settings):
    """A simulated rig's physics. `sim/simulation.py` gives the formula of the planted energy."""

    inference_j: Physical[NonNegativeFloat] = 20e-6
    mac_j: Physical[NonNegativeFloat] = 0.2e-9
    mac_exponent: Physical[Annotated[float, Field(ge=0, le=2)]] = 1.0
    activation_byte_j: Physical[NonNegativeFloat] = 6e-9
    fp32_factor: Physical[PositiveFloat] = 2.5
    family_scatter: Physical[Share] = 0.05
    model_scatter: Physical[Share] = 0.03
    active_current_a: Physical[PositiveFloat] = 0.16  # above idle
    current_scatter: Physical[Share] = 0.05
    latency_jitter: Physical[Share] = 0.001

    supply_v: Physical[PositiveFloat] = 5.1
    supply_ohm: Physical[NonNegativeFloat] = 0.05
    idle_current_a: Physical[NonNegativeFloat] = 0.55
    drift_a_per_s: Physical[float] = 2e-6
    wander_a: Physical[NonNegativeFloat] = 2e-3
    wander_s: Physical[PositiveFloat] = 60.0
    test_load_siemens: Physical[NonNegativeFloat | None] = None  # in place of the board

    noise_a: Physical[NonNegativeFloat] = 5e-3  # of one result
    offset_a: Physical[float] = -0.070e-3
    gain_error: Physical[Annotated[float, Field(gt=-1, le=1)]] = 0.0
    conversion_stretch: Physical[Annotated[float, Field(ge=0.9, le=1.1)]] = 1.02  # over typical
    meter_clock_error: Physical[Annotated[float, Field(ge=-0.1, le=0.1)]] = -0.004  # a Nano's

    # A simulated ESP32-S3's module and firmware. None is 8 MB of each, and the vector kernels.
    psram_mb: Physical[Annotated[int, Field(ge=0, le=8)] | None] = None
    flash_mb: Physical[Annotated[int, Field(ge=4, le=8)] | None] = None
    kernels: Physical[Literal["esp-nn", "esp-nn-ansi"] | None] = None

    fault: Note[SimFault | None] = None
    fault_trials: Note[list[Count]] = Field(default_factory=list)  # from 1; empty is all

    @model_validator(mode="after")
    def _costs_something(self) -> Self:
        if not (self.inference_j or self.mac_j or self.activation_byte_j):
            raise ValueError("one of inference_j, mac_j and activation_byte_j must be above zero")
        return self


class RigSettings(Settings):
    name: Protocol[Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$")]]
    base: Note[str]  # the preset that it starts from
    target: TargetSettings = Field(exclude=True)
    meter: MeterSettings = Field(exclude=True)
    board: BoardSettings = Field(exclude=True)
    # It only chooses the files, which a campaign compares by themselves.
    precisions: Note[Annotated[tuple[Precision, ...], Field(min_length=1)]] = get_args(Precision)
    calibration: Protocol[bool] = False  # also measure the cost predictor's calibration graphs

    timing: Physical[Literal["steady", "mean"]] = "mean"
    repetitions: Protocol[Annotated[int, Field(ge=1, le=1000)]] = 5
    window_s: Protocol[Annotated[Seconds, Field(gt=0)]] = 10.0
    min_inferences: Protocol[Count] = 10
    idle_s: Protocol[Annotated[Seconds, Field(gt=0)]] = 5.0
    guard_s: Protocol[Seconds] = 2.0
    retries: Note[NonNegativeInt] = 2
    stop_after_invalid: Note[Count] = 10  # in a row
    timeout_s: Note[Annotated[Seconds, Field(gt=0)]] = 300.0  # of silence beyond the window

    threads: Physical[Annotated[int, Field(ge=1, le=256)]] = 1
    inference_core: Physical[NonNegativeInt | None] = None
    frequency_hz: Physical[Annotated[float, Field(ge=1e6)] | None] = None
    sysfs: Protocol[str] = "/sys"

    # What a meter should see of the board's supply.
    min_voltage_v: Protocol[PositiveFloat | None] = None
    peak_current_a: Note[PositiveFloat | None] = None
    min_idle_a: Note[NonNegativeFloat | None] = None
    max_idle_a: Note[PositiveFloat | None] = None  # None is half of peak_current_a

    # What the software cannot see, in the user's words.
    boundary: Note[str | None] = None
    supply: Note[str] = "not stated"
    cooling: Note[str] = "not stated"
    attached: Note[str] = "not stated"

    sim: SimSettings | None = None

    @property
    def simulated(self) -> bool:
        return self.sim is not None

    @property
    def metered(self) -> bool:
        return self.meter.kind != "none"

    @property
    def parts(self) -> dict[str, PartSettings]:
        return {"target": self.target, "meter": self.meter, "board": self.board}

    @property
    def kinds(self) -> dict[str, str]:
        return {role: part.kind for role, part in self.parts.items()}

    @property
    def can_interleave(self) -> bool:
        """Whether it can time its models in short bursts, as steady timing does."""
        return self.target.interleaves and not (self.metered or self.simulated)

    @property
    def inference_cores(self) -> set[int] | None:
        """A core for each thread: `inference_core`, those below it, and only then those above.

        The logger's core is shared only where there is no other below.
        """
        if (first := self.inference_core) is None:
            return None
        logger = self.meter.polling_core
        below = sorted(range(first - 1, -1, -1)[: self.threads], key=lambda core: core == logger)
        return set([first, *below, *range(first + 1, first + self.threads)][: self.threads])

    def flat(self) -> dict[str, Any]:
        """Every setting under the key that a user would write, as a campaign stores them."""
        values = self.model_dump(mode="json") | self.kinds
        for part in self.parts.values():
            values |= part.model_dump(mode="json")
        return values

    def physical(self) -> dict[str, Any]:
        """The settings that make this rig what it is."""
        return self._with_marks(Mark.PHYSICAL)

    def protocol(self) -> dict[str, Any]:
        """The settings that decide the numbers. The others may change when a campaign resumes."""
        return self._with_marks(Mark.PHYSICAL, Mark.PROTOCOL)

    def _with_marks(self, *marks: Mark) -> dict[str, Any]:
        values = self.kinds | self.marked(*marks)
        for part in self.parts.values():
            values |= part.marked(*marks)
        if self.sim:
            values |= {f"sim.{key}": value for key, value in self.sim.marked(*marks).items()}
        return {key: value for key, value in values.items() if value is not None}

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.meter.own_clock and not self.target.marks and self.target.kind != "own":
            raise ValueError(
                f"the {self.meter.kind} meter keeps its own time, and target {self.target.kind} "
                "has no marker pin to check that clock by. Choose a meter that this computer polls"
            )
        if self.timing == "steady" and not self.can_interleave:
            raise ValueError(
                "this rig can only have `timing: mean`. Steady timing is for this computer's own "
                "runtimes, without a meter"
            )
        for part in self.parts.values():
            part.check_fit(self)
        return self


@dataclass(frozen=True)
class Host:
    """What a part is opened with: its rig, and this computer's system files and clock."""

    rig: RigSettings
    system: System
    clock: Clock
    meters: Mapping[str, type[MeterSettings]]  # so that a driver can name the chip that it finds

    def inference_cores(self) -> set[int] | None:
        """The cores to keep the inferences on, if any."""
        rig = self.rig
        if self._usable_core("inference_core", rig.inference_core) is None:
            return None
        if rig.threads > (cores := os.cpu_count() or 1):
            raise OpjouleError(
                f"Rig {rig.name} keeps each of its {rig.threads} threads on a core, and this "
                f"machine has {cores}. Use fewer threads, or `--set inference_core=null`."
            )
        return rig.inference_cores

    def logger_core(self) -> int | None:
        """The core to keep the meter's logger on, if any."""
        return self._usable_core("logger_core", self.rig.meter.polling_core)

    def _usable_core(self, key: str, core: int | None) -> int | None:
        if core is None or self.rig.simulated:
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
        return core


def _not_passed(role: str) -> OpjouleError:
    return OpjouleError(
        f"The {role} `own` stands for an object of yours. Pass it in Python, as `{role}=`, or "
        f"choose another {role}."
    )
