"""The outcomes that opjoule measures and predicts, and how it prints a quantity."""

import math

OUTCOMES = ("energy_j", "gross_energy_j", "latency_s")  # the first that a rig has leads
OUTCOME_NAMES = {"energy_j": "net energy", "gross_energy_j": "gross energy", "latency_s": "latency"}
OUTCOME_UNITS = {"energy_j": "J", "gross_energy_j": "J", "latency_s": "s"}

_PREFIXES = {"": 1.0, "m": 1e-3, "µ": 1e-6, "n": 1e-9, "p": 1e-12}


def si_prefix(value: float) -> tuple[str, float]:
    """The prefix for an axis or a column whose typical entry is `value`, and its size."""
    prefix = next((prefix for prefix, size in _PREFIXES.items() if abs(value) >= size), "p")
    return prefix, _PREFIXES[prefix]


def si_text(value: float, unit: str, digits: int = 3) -> str:
    """A quantity to `digits` significant digits and with no exponent, as in "69.1 µs"."""
    from quantiphy import Quantity  # `profile` prints no quantity, and must start at once

    if not 0 < abs(value) < math.inf:
        return f"{value:zg} {unit}"
    rounded = float(f"{value:.{digits - 1}e}")
    if abs(rounded) >= 1000:  # a time or an energy reads badly in ks or MJ
        return f"{rounded:,.{max(digits - len(f'{abs(rounded):.0f}'), 0)}f} {unit}"
    with Quantity.prefs(map_sf=Quantity.map_sf_to_greek):
        return str(Quantity(value, units=unit).render(prec=digits - 1, strip_zeros=False))
