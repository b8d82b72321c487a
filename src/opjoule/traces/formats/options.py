"""What a user can tell a reader about an export."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Options:
    voltage_v: float | None = None  # the supply, for a file of current alone
    max_gap_s: float | None = None  # a longer step between rows is a missing sample
    rate_hz: float | None = None  # the meter's
    columns: Mapping[str, str] = field(default_factory=dict)  # a quantity -> its heading
    units: Mapping[str, str] = field(default_factory=dict)  # a quantity -> its unit
    where: Mapping[str, str | Sequence[str]] = field(default_factory=dict)
    pool: Sequence[str] = ()  # columns that may split the rows
    marker: str | None = None  # COLUMN, or COLUMN=VALUE
    trust_readings: bool = False  # keep those that look like a meter's faults

    def flags(self) -> set[str]:
        """Those of the command that were given."""
        given = {
            "--voltage": self.voltage_v,
            "--max-gap": self.max_gap_s,
            "--rate": self.rate_hz,
            "--column": self.columns,
            "--unit": self.units,
            "--where": self.where,
            "--pool": self.pool,
            "--marker": self.marker,
            "--trust-readings": self.trust_readings,
        }
        return {flag for flag, value in given.items() if value}
