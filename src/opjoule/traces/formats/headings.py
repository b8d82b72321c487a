"""Which quantity a column holds, and in which unit, from its heading as people write it."""

import re
from dataclasses import dataclass

from opjoule.tabular.units import is_spoiled, scale_of, stated_unit

SI_UNITS = {"time": "s", "power": "W", "current": "A", "voltage": "V"}
COUNTED = {"energy": ("power", "J"), "charge": ("current", "C")}  # what each sums, and its unit
_NAMES = {
    "time": {"time", "timestamp", "datetime", "elapsed", "t", "ts", "utc"},
    "power": {"power", "pwr", "p"},
    "current": {"current", "curr", "i"},
    "voltage": {"voltage", "vbus", "vdd", "vcc", "vin", "u", "v"},
}
_CHARGE_NAMES = {"charge", "q", "coulomb", "coulombs"}
_SETTINGS_AND_SPREADS = {"limit", "set", "setpoint", "range", "min", "max", "peak", "std"}


@dataclass(frozen=True)
class Meaning:
    quantity: str
    scale: float | None  # to SI; None where no unit is given
    named: bool  # False where the unit alone tells the quantity, as in "Strom (mA)"


def meaning_of(heading: str) -> Meaning | None:
    """Reads "Current(uA)", "power_mw", "t/s", "Time in ms", "busVoltage" or "JS220-0415.i".

    A unit outweighs a name, so "VDD_IN (mW)" is a power. One that cannot be read gives None.
    """
    words = _words(heading)
    units = {quantity: stated_unit(heading, quantity) for quantity in _NAMES}
    named = [quantity for quantity, names in _NAMES.items() if names.intersection(words)]
    readable = {quantity: unit for quantity, unit in units.items() if unit and unit.scale}
    meanings = [
        *(Meaning(each, readable[each].scale, True) for each in named if each in readable),
        *(Meaning(q, None, True) for q in named if words[-1] in _NAMES[q] and not units[q]),
        # Beside another quantity's name, a bare letter is a channel's: "Voltage A".
        *(
            Meaning(quantity, unit.scale, False)
            for quantity, unit in readable.items()
            if not named or len(unit.text) > 1 or heading.endswith((")", "]"))
        ),
    ]
    return next(iter(meanings), None)


def has_unreadable_unit(heading: str, quantity: str) -> bool:
    """True for "Power (dBm)" and "Current (?A)", which are not to be passed over in silence."""
    unit = stated_unit(heading, quantity)
    named = _NAMES[quantity].intersection(_words(heading))
    return bool(unit and (named or is_spoiled(unit, quantity)) and not meaning_of(heading))


def is_the_reading(heading: str, quantity: str) -> bool:
    """False for "Power limit (W)", "Peak current (A)" or the voltage across a shunt."""
    if quantity == "voltage" and re.search("shunt|trigger|marker", heading.lower()):
        return False
    return quantity == "time" or _SETTINGS_AND_SPREADS.isdisjoint(_words(heading))


def counter_of(heading: str) -> Meaning | None:
    """Reads "Energy (mWh)", "Q (µC)" or "mAh". A C with no such name may as well be Celsius."""
    named = not _CHARGE_NAMES.isdisjoint(_words(heading))
    for quantity in COUNTED:
        unit = stated_unit(heading, quantity)
        if unit and unit.scale and (quantity == "energy" or named or "h" in unit.text):
            return Meaning(quantity, unit.scale, named)
    return None


def is_unit(text: str) -> bool:
    return text.isalpha() and any(scale_of(text, quantity) for quantity in _NAMES)


def _words(heading: str) -> list[str]:
    text = heading.lower().replace("µ", "u").replace("μ", "u")
    text = re.sub(r"(time(?:stamp)?|power|current|voltage)", r" \1 ", text)
    return re.findall(r"[^\W\d_]+", text)
