"""All that a meter, target or board of your own subclasses or returns. See docs/rigs.md."""

from opjoule.bench.boards.linux import LinuxBoard, LinuxSettings
from opjoule.bench.faults import Fault, Finding, NotDeployed
from opjoule.bench.interfaces import (
    Board,
    BoardState,
    Deployment,
    Limits,
    Meter,
    Samples,
    Target,
    Window,
)
from opjoule.bench.meters.i2c import I2cSettings, Registers
from opjoule.bench.meters.logger import Log, LoggedMeter, PolledSettings, Sensor
from opjoule.bench.settings import BoardSettings, Host, MeterSettings, RigSettings, TargetSettings
from opjoule.bench.thresholds import Validity
from opjoule.common.settings import Note, Physical, Protocol

__all__ = [
    "Board",
    "BoardSettings",
    "BoardState",
    "Deployment",
    "Fault",
    "Finding",
    "Host",
    "I2cSettings",
    "Limits",
    "LinuxBoard",
    "LinuxSettings",
    "Log",
    "LoggedMeter",
    "Meter",
    "MeterSettings",
    "NotDeployed",
    "Note",
    "Physical",
    "PolledSettings",
    "Protocol",
    "Registers",
    "RigSettings",
    "Samples",
    "Sensor",
    "Target",
    "TargetSettings",
    "Validity",
    "Window",
]
