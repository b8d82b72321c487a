"""From the flat keys that users write to a rig's settings, and the table of every kind of part.

A kind that is not in the table comes from an installed package's entry points. So settings can name
only code that the user has installed, wherever those settings came from.
"""

from collections.abc import Iterator, Mapping
from functools import reduce
from importlib.metadata import entry_points
from typing import Any

from opjoule.bench.boards.linux import LinuxSettings
from opjoule.bench.boards.pi import PiSettings
from opjoule.bench.meters.ina219 import Ina219Settings
from opjoule.bench.meters.ina226 import Ina226Settings, Ina260Settings
from opjoule.bench.meters.ina228 import Ina228Settings
from opjoule.bench.meters.linux import HwmonSettings, PowercapSettings
from opjoule.bench.meters.nano import NanoSettings
from opjoule.bench.presets import PRESETS
from opjoule.bench.settings import (
    BoardSettings,
    MeterSettings,
    PartSettings,
    RigSettings,
    TargetSettings,
)
from opjoule.bench.targets.host import LiteRtSettings, TflmSettings
from opjoule.bench.targets.microcontroller import SerialSettings
from opjoule.common.errors import OpjouleError
from opjoule.common.settings import Mark

# The first of each is the default. `own` stands for an object that a program passes.
TARGETS: dict[str, type[TargetSettings]] = {
    "litert": LiteRtSettings,
    "tflm": TflmSettings,
    "serial": SerialSettings,
    "own": TargetSettings,
}
METERS: dict[str, type[MeterSettings]] = {
    "none": MeterSettings,
    "ina226": Ina226Settings,
    "ina219": Ina219Settings,
    "ina228": Ina228Settings,
    "ina260": Ina260Settings,
    "nano": NanoSettings,
    "powercap": PowercapSettings,
    "hwmon": HwmonSettings,
    "own": MeterSettings,
}
BOARDS: dict[str, type[BoardSettings]] = {
    "linux": LinuxSettings,
    "pi": PiSettings,
    "none": BoardSettings,
}
_ROLES: dict[str, tuple[type[PartSettings], Mapping[str, type[PartSettings]]]] = {
    "target": (TargetSettings, TARGETS),
    "meter": (MeterSettings, METERS),
    "board": (BoardSettings, BOARDS),
}
_UNMETERED_WINDOW_S = 0.1


def resolve_rig(name: str, *overrides: Mapping[str, Any]) -> RigSettings:
    """A preset, then each override in turn. A name of your own needs `base: <preset>` in one."""
    changes: dict[str, Any] = reduce(merge, overrides, {})
    base = changes.get("base", name)
    if not isinstance(base, str) or base not in PRESETS:
        raise OpjouleError(
            f"There is no rig preset named {base!r}. Choose one of {', '.join(PRESETS)}; a rig "
            "of your own starts from one of them with the setting `base`, in rigs.yaml or a "
            "study's params.yaml."
        )
    values = merge(PRESETS[base], changes) | {"name": name, "base": base}
    rig = parse_rig(values, f"the settings of rig {name}")
    if rig.simulated != ("sim" in PRESETS[base]):
        kind = "cannot have" if rig.simulated else "needs"
        raise OpjouleError(
            f"Rig {name} starts from {base}, so it {kind} the setting `sim`. "
            "Only the presets whose names begin with sim- are simulated."
        )
    return rig


def parse_rig(values: Mapping[str, Any], source: str) -> RigSettings:
    """Give each flat key to the part that declares it. The keys of absent parts are ignored."""
    parts = {}
    for role, (_, table) in _ROLES.items():
        kind = values.get(role, next(iter(table)))
        settings = _settings_class(role, kind, source)
        given = {key: values[key] for key in _keys(settings) if key in values}
        parts[role] = settings.parse(given | {"kind": kind}, source)
    own = {key: value for key, value in values.items() if not _is_a_parts_key(key)}
    if parts["meter"].kind == "none":
        own.setdefault("window_s", _UNMETERED_WINDOW_S)
    rig = RigSettings.parse(own | parts, source)
    if rig.can_interleave and "timing" not in values:
        return rig.model_copy(update={"timing": "steady"})
    return rig


def departures(rig: RigSettings) -> dict[str, Any]:
    """The settings in which a rig differs from its preset."""
    usual: dict[str, Any] = {}
    for part in rig.parts.values():  # for the keys of a part that the preset lacks
        usual |= part.model_dump(mode="json", exclude=part.model_fields_set)
    return _differences(rig.flat(), usual | resolve_rig(rig.base).flat() | {"name": rig.name})


def merge(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """One layer of settings over another. Groups such as `sim` are merged key by key."""
    merged = dict(under)
    for key, value in over.items():
        nested = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge(merged[key], value) if nested else value
    return merged


def _differences(ours: Mapping[str, Any], preset: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: _differences(value, preset.get(key) or {}) if isinstance(value, Mapping) else value
        for key, value in ours.items()
        if value != preset.get(key)
    }


def _settings_class(role: str, kind: object, source: str) -> type[PartSettings]:
    base, table = _ROLES[role]
    if isinstance(kind, str) and kind in table:
        return table[kind]
    installed = {point.name: point for point in entry_points(group=f"opjoule.{role}s")}
    if not isinstance(kind, str) or kind not in installed:
        raise OpjouleError(
            f"Correct {source} and run again:\n  {role}: must be one of "
            f"{', '.join([*table, *installed])}, not {kind!r}"
        )
    named = f"The {role} {kind}, which is {installed[kind].value},"
    try:
        settings = installed[kind].load()
    except (ImportError, AttributeError) as error:
        raise OpjouleError(f"{named} cannot be imported: {error}.") from error
    if not (isinstance(settings, type) and issubclass(settings, base)):
        raise OpjouleError(f"{named} must be a subclass of opjoule.parts.{base.__name__}.")
    for key in _keys(settings):
        if not any(isinstance(each, Mark) for each in settings.model_fields[key].metadata):
            raise OpjouleError(f"{named} must mark its setting {key} Physical, Protocol or Note.")
    return settings


def _keys(settings: type[PartSettings]) -> list[str]:
    return [key for key in settings.model_fields if key != "kind"]


def _is_a_parts_key(key: str) -> bool:
    return key not in RigSettings.model_fields and any(key in _keys(each) for each in _classes())


def _classes() -> Iterator[type[PartSettings]]:
    """Those of every kind of part. Installed ones come last, and are imported only if reached."""
    for _, table in _ROLES.values():
        yield from table.values()
    for role in _ROLES:
        for point in entry_points(group=f"opjoule.{role}s"):
            yield _settings_class(role, point.name, point.value)
