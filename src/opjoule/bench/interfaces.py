"""What a trial asks of a rig's three parts.

A target runs the inferences, a meter measures their power, and a board is the computer whose clock
and heat are watched meanwhile.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol

from opjoule.bench.faults import Fault, Finding
from opjoule.bench.inputs import Array
from opjoule.common.arrays import Floats

if TYPE_CHECKING:  # a runtime's worker starts without pydantic
    from opjoule.bench.thresholds import Validity


class Clock(Protocol):
    """The real clock is the `time` module, whose `monotonic` is the same in every process."""

    def monotonic(self) -> float: ...

    def sleep(self, seconds: float, /) -> None: ...


@dataclass(frozen=True)
class Window:
    """A stretch of idling or inference, with its edges on the host's clock."""

    start_s: float
    end_s: float
    own_s: float | None = None  # its length by the target's clock, if the target has one
    frequency_hz: float | None = None  # the CPU clock, if the target reports it
    marked: bool = False  # the marker pin was high throughout, so a meter can place the edges

    @property
    def duration_s(self) -> float:
        return self.end_s - self.start_s if self.own_s is None else self.own_s


@dataclass(frozen=True)
class Deployment:
    examples: int  # how many of the bank's first examples the target holds
    copy_s: float | None = None  # of one input, without inference
    arena_bytes: int | None = None
    # For the register, under the keys runtime, delegate, delegated_share, threads and placement.
    controls: Mapping[str, str | int | float | None] = field(default_factory=dict)


class Target(Protocol):
    """Any method may raise `Fault`, which spoils one trial, or `NotDeployed`.

    Each trial begins with `load`, except for a sham, which only idles. Any other `OpjouleError`
    stops the campaign, which can then be resumed.

    A target may also have `hardware()`, a dict of facts for the campaign, and `checks(rules)`,
    which yields a `Finding` for each line that `opjoule doctor` should give.
    """

    runtime: Literal["litert", "tflm"]  # whose reference outputs it must give
    machine: str | None  # a stable identity, if the inferences do not run on this computer

    @property
    def software(self) -> Mapping[str, str]:
        """Versions by name. A campaign resumes only with the same."""

    def load(self, path: Path, inputs: Sequence[Array]) -> Deployment:
        """Take a model and, for each input tensor, converted examples along a first axis."""

    def outputs(self, examples: int) -> Array:
        """The first output tensor for each of the first examples, stacked."""

    def idle(self, seconds: float) -> Window:
        """Block without spinning, with the loaded model left in place."""

    def infer(self, inferences: int, examples: int) -> Window:
        """Copy and invoke that many times, cycling over the first examples, and nothing else."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Samples:
    """One recording. Each sample is the mean over the interval that ends at its time.

    Times are on the host's clock. A meter with a clock of its own shifts its times to meet the
    host's but never stretches them, so that the two can be compared.
    """

    time_s: Floats
    power_w: Floats
    voltage_v: Floats | None = None
    current_a: Floats | None = None
    full_scale_a: float | None = None
    marker: Array | None = None  # the target's marker pin, 0 or 1, at each sample's time
    edge_age_s: Floats | None = None  # where the marker has just changed, how long ago it did
    raw: Mapping[str, Array] = field(default_factory=dict)  # the readings as the device gave them
    poll_time_s: Floats | None = None  # of every poll, if this computer does the polling
    read_errors: int = 0
    faults: Sequence[Fault] = ()  # those that only this kind of meter can see
    offset_a: float = 0.0  # the most that the meter may read when no current flows


class Meter(Protocol):
    """`start` and `stop` may raise `Fault`. Every `start` sets the device up afresh.

    A meter may also have `hardware()`, a dict of facts for the campaign, and `checks(idle)`, which
    yields a `Finding` for each line that `opjoule doctor` should give on those idle samples.
    """

    boundary: str  # what its energy includes
    period_s: float  # the typical time between samples

    def start(self) -> None: ...

    def stop(self) -> Samples: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class Limits:
    """What a current meter can tell, by the worst cases of its datasheet."""

    shunt_ohm: float
    step_a: float
    full_scale_a: float
    offset_a: float
    gain_error: float  # of the current, and again of the voltage


@dataclass(frozen=True)
class BoardState:
    temperature_c: float | None = None
    frequency_hz: float | None = None
    throttle_word: int | None = None
    governor: str | None = None
    voltage_alarm: bool | None = None  # the kernel saw under-voltage in the last moments


class Board:
    """A board that can be neither read nor set. A subclass overrides what its kind can do."""

    def state(self) -> BoardState:
        return BoardState()

    def faults(self, states: Sequence[BoardState]) -> Iterable[Fault]:
        """What spoils a trial with these readings, besides the heat and the clock."""
        return ()

    def throttled(self, states: Sequence[BoardState]) -> bool | None:
        """Whether it throttled between the readings, or None if that cannot be told."""
        return None

    def temperature_limit_c(self, rules: "Validity") -> float:
        return rules.max_temperature_c

    def check_model(self) -> None:
        """Refuse a board that is plainly not the one that the rig is for."""

    def check_readable(self) -> None:
        """Refuse a board whose throttling would go unseen."""

    def warnings(self) -> Iterable[Finding]:
        """What a campaign says at its start."""
        return ()

    def checks(self, rules: "Validity") -> Iterable[Finding]:
        return ()

    @contextmanager
    def tuned(self) -> Iterator[None]:
        """Hold the rig's governor and clock, and put the old ones back however the block ends."""
        yield


def hardware_of(part: object) -> dict[str, str]:
    """What an open target or meter says of itself, if it has a `hardware` method."""
    return dict(getattr(part, "hardware", dict)())


def checks_of(part: object, subject: object) -> Iterable[Finding]:
    """The findings of its `checks` method, if it has one."""
    return part.checks(subject) if hasattr(part, "checks") else ()
