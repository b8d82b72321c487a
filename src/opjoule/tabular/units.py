"""The grammar of units: an optional factor, an optional prefix, and a symbol or its name."""

import math
import re
from collections.abc import Sequence

from opjoule.tabular.cells import in_ascii_forms


def _spellings(symbol: str, names: str, prefixes: str, size: float = 1.0) -> dict[str, float]:
    """Every way to write one unit, in lower case: a board draws no megawatts, so MW is mW."""
    words = [symbol, *(name + plural for name in names.split() for plural in ("", "s"))]
    known = {"k": "kilo", "m": "milli", "u": "micro", "n": "nano", "p": "pico"}
    sizes = {"k": 1e3, "m": 1e-3, "u": 1e-6, "n": 1e-9, "p": 1e-12}
    starts = {"": 1.0} | {start: sizes[p] for p in prefixes for start in (p, known[p])}
    return {start + word: factor * size for start, factor in starts.items() for word in words}


_MULTIPLIERS = {
    word: size
    for size, words in {
        1e3: "k kilo thousand thousands 000 000s",
        1e6: "m mega mn mil mio million millions",
        1e9: "g giga b bn billion billions",
        1e12: "tera trillion trillions",
    }.items()
    for word in words.split()
}
_COUNTED = ["mac", "macc", "madd", "multadd", "flop", "bop", "op", "param", "parameter"]
_BYTE_PREFIXES = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9, "kilo": 1e3, "mega": 1e6, "giga": 1e9}
# A quantity -> a unit -> its size in SI, or in ones.
SCALES = {
    "time": _spellings("s", "sec second", "mun")
    | _spellings("min", "minute", "", 60)
    | _spellings("h", "hour", "", 3600)
    | {"days": 86400.0},
    "power": _spellings("w", "watt", "kmun"),
    "current": _spellings("a", "amp ampere", "munp"),
    "voltage": _spellings("v", "volt", "mun"),
    "energy": _spellings("j", "joule", "kmunp")
    | _spellings("ws", "wattsecond", "mu")
    | _spellings("wh", "watthour", "kmun", 3600),
    "charge": _spellings("c", "coulomb", "mun")
    | _spellings("as", "", "mu")
    | _spellings("ah", "amphour amperehour", "mun", 3600),
    "count": _MULTIPLIERS
    | {
        start + word + plural: size
        for start, size in (_MULTIPLIERS | {"": 1.0}).items()
        for word in _COUNTED
        for plural in ("", "s")
    },
    "bytes": _MULTIPLIERS
    | {
        start + word: size
        for start, size in (_BYTE_PREFIXES | {"ki": 2**10, "mi": 2**20, "gi": 2**30}).items()
        for word in ("b", "byte", "bytes")
    },
}
COUNTS = ("count", "bytes")  # a bare number of these needs no unit
PHYSICAL = tuple(quantity for quantity in SCALES if quantity not in COUNTS)
EXAMPLES = {  # for messages
    "time": "ms",
    "power": "mW",
    "current": "uA",
    "voltage": "mV",
    "energy": "uJ",
    "count": "M",
    "bytes": "KiB",
}
_FACTOR = re.compile(r"[x×*]? ?(?:10(?:\^|\*\*)(-?\d+)|(\d+(?:\.\d+)?(?:e[+-]?\d+)?))[ *·×]?(.*)")
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻−", "0123456789--")


def scale_of(unit: str, quantity: str) -> float | None:
    """The size of a unit such as "mJ", "0.1 mA", "GFLOPs" or "×10⁶". None if it is not one."""
    text, scales = plain(unit), SCALES[quantity]
    if scale := scales.get(re.sub(r"[\s'-]", "", text)):
        return scale
    if match := _FACTOR.fullmatch(re.sub(r",(?=000)", "", text)):
        power, number, rest = match.groups()
        scale = float(f"1e{power}" if power else number)
        scale *= scales.get(rest, quantity in COUNTS and not rest)
        return scale if 0 < scale < math.inf else None
    return None


def parse_quantity(text: str, quantities: Sequence[str]) -> tuple[str, float] | None:
    """Which of `quantities` a text such as "182ms" or "3.9 mJ" gives, and its value in SI.

    A bare number is the first of them. None means that the text is none of them.
    """
    if match := re.fullmatch(r"((?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?) *([^\W\d_]*)", plain(text)):
        for quantity in quantities:
            if scale := scale_of(match[2], quantity) if match[2] else 1.0:
                return quantity, float(match[1]) * scale
    return None


def plain(text: str) -> str:
    """Text as the grammar reads it: in lower case, with u for µ and 10^6 for 10⁶."""
    raised = re.sub(r"10([⁰¹²³⁴-⁹⁻]+)", r"10^\1", in_ascii_forms(text)).translate(_SUPERSCRIPTS)
    return raised.lower().replace("µ", "u").replace("μ", "u").strip()
