"""A meter of one's own: a file in which some other program keeps the present power, in µW."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from opjoule.parts import Host, Log, LoggedMeter, Meter, Physical, PolledSettings, Samples


class MicrowattsSettings(PolledSettings):
    power_file: Physical[str] = "/run/microwatts"  # now a key of the rig, like `poll_s`

    def open(self, host: Host) -> Meter:
        return LoggedMeter(MicrowattsSensor(Path(self.power_file), self.poll_s), host.logger_core())


@dataclass
class MicrowattsSensor:
    """It is pickled into the logger's process, so it opens nothing before `begin`."""

    path: Path
    poll_s: float
    boundary: str = "whatever that program measures"

    def __post_init__(self) -> None:
        self.period_s = self.poll_s  # every poll gives a result

    def begin(self) -> None:
        self.poll()  # so that a missing file stops the campaign at once

    def poll(self) -> tuple[int, ...]:
        return (int(self.path.read_text()),)  # an OSError counts as a failed read

    def samples(self, log: Log) -> Samples:
        (power_uw,) = log.columns(1)
        return Samples(np.array(log.time_s), power_uw / 1e6)
