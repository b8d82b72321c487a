"""The grammar of units in users' files and flags."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from opjoule.common.cells import in_ascii_forms
from opjoule.common.errors import OpjouleError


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
_SCALES = {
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
        for start, size in _MULTIPLIERS.items()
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
# For each quantity, its unprefixed unit and another, as examples in messages.
_EXAMPLES = {
    "time": ("s", "ms"),
    "power": ("W", "mW"),
    "current": ("A", "uA"),
    "voltage": ("V", "mV"),
    "energy": ("J", "uJ"),
    "count": ("1", "M"),
    "bytes": ("B", "KiB"),
}
_QUANTITY_NAMES = re.compile(r"(time(?:stamp)?|power|current|voltage|energy|latency)")
_REMARKS = re.compile(
    r"\b(in|of|per|each|avg|average|mean|median|min|max|p\d\d|rms|dc|net|gross|total|measured|utc"
    r"|approx|est|estimated|count|trainable"
    r"|local|inf|infer|inferences?|run|image|img|frame|sample|query|(u?int|fp|float)\d+)\b"
)
_RATE = re.compile(  # "t/s" and "time per image/ms" are no rates
    r"(?<![a-z])(per[ _]|(?<!per[ _])"
    r"(inf[a-z]*|images?|imgs?|frames?|samples?|it|(?<=[(\[])1) ?/ ?)"
    r"(?P<unit>[a-z]+)"
)
_FOREIGN_UNITS = {"db", "dbm", "ticks", "cycles", "counts", "lsb", "raw", "fps", "hz", "pct", "%"}
_FACTOR = re.compile(r"[x×*]? ?(?:10(?:\^|\*\*)(-?\d+)|(\d+(?:\.\d+)?(?:e[+-]?\d+)?))[ *·×]?(.*)")
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻−", "0123456789--")


class UnreadableUnit(OpjouleError):
    pass


class Stated(NamedTuple):
    """The unit that a heading states."""

    text: str
    scale: float | None  # to SI, or to ones; None where it cannot be read


def scale_of(unit: str, quantity: str) -> float | None:
    """The size of a unit such as "mJ", "0.1 mA", "GFLOPs" or "×10⁶". None if it is not one."""
    text, scales = _plain(unit), _SCALES[quantity]
    bare = quantity in ("count", "bytes")  # these need no symbol after a factor
    if scale := scales.get(re.sub(r"[\s'-]", "", text)):
        return scale
    if match := _FACTOR.fullmatch(re.sub(r",(?=000)", "", text)):
        power, number, rest = match.groups()
        factor = float(f"1e{power}" if power else number)
        scale = scales.get(rest) or (bare and rest.removesuffix("s") in ("", *_COUNTED))
        return factor * scale if 0 < factor * scale < math.inf else None
    word, _, rest = text.partition(" ")
    if len(word) > 4 and word in _MULTIPLIERS and rest.strip() in scales:  # "thousand joules"
        return _MULTIPLIERS[word] * scales[rest.strip()]
    return None


def stated_unit(heading: str, quantity: str) -> Stated | None:
    """Reads "Current(uA)", "power_mw_avg", "t/s", "MMACs" or "Energy (mJ per inference)".

    None means that the heading states no unit. What looks like one and cannot be read, such as a
    µ that another encoding spoiled, is never passed over: it comes back without a scale.
    """
    text = _plain(heading)
    bracket = r"[(\[{<【]([^)\]}>】]*)[)\]}>】]?"
    insides = [part.strip() for each in re.findall(bracket, text) for part in each.split(", ")]
    outside = _QUANTITY_NAMES.sub(r" \1 ", re.sub(bracket, " ", text))
    words = [word for word in re.split(r"[\s_/.,:;#]+|(?<!\de)(?<!\^)-", outside) if word]
    if quantity not in ("count", "bytes") and (many := re.search(r"(per|/)[ _]?\d\w+", text)):
        return Stated(many[0], None)  # a total over many inferences
    if quantity in ("time", "energy"):
        for rate in _RATE.finditer(text):
            if rate["unit"] in _SCALES[quantity]:
                return Stated(rate[0], None)  # the reciprocal

    found: list[Stated] = []
    unknown = []
    for inside in insides:
        unit = " ".join(re.sub(r"/|\.(?!\d)", " ", _REMARKS.sub(" ", inside)).split())
        if scale := scale_of(inside, quantity) or scale_of(unit, quantity):
            found.append(Stated(inside, scale))
        elif _is_spoiled(unit, quantity):
            return Stated(inside, None)
        elif unit and unit.removesuffix("s") not in _COUNTED:
            unknown.append(inside)
    last = next((w for w in reversed(words) if w == "min" or not _REMARKS.fullmatch(w)), "")
    for word in words:
        scale = _word_scale(word, quantity)
        if scale and len(word) > 1 and word != "min":
            found.append(Stated(word, scale))
        elif not scale and _is_spoiled(word, quantity):
            return Stated(word, None)
    # A single letter may be a channel's, as in "Current A raw", so it counts only at an end.
    for word in (last, *words[:1]) if quantity == "count" else (last,):
        if not found and (scale := _word_scale(word, quantity)):
            found.append(Stated(word, scale))
    if not (found or insides) and quantity == "voltage" and re.fullmatch(r"\d+v\d*", last):
        found.append(Stated("v", 1.0))  # a rail's name, as in "voltage_3v3"
    if len(scales := {each.scale for each in found}) > 1 and quantity == "bytes":
        found = [each for each in found if each.scale != 1]  # "activation_bytes (KB)"
        scales = {each.scale for each in found}
    if found:
        return found[0] if len(scales) == 1 else Stated(" and ".join(f.text for f in found), None)
    unknown += [word for word in words if word in _FOREIGN_UNITS]
    if len(last) > 1 and quantity not in ("count", "bytes") and _is_another_unit(last, quantity):
        unknown.append(last)
    return Stated(unknown[0], None) if unknown else None


def column_scale(heading: str, quantity: str, ours: str, given: str | None) -> float | None:
    """The scale of a column: by --unit OURS=`given`, or else its heading's, if it states one."""
    advice = f"as in --unit {ours}={_EXAMPLES[quantity][1]}"
    if given is not None:
        if scale := scale_of(given, quantity):
            return scale
        raise OpjouleError(f"--unit {ours}={given}: that is no unit of {ours}. Write it {advice}.")
    stated = stated_unit(heading, quantity)
    if stated and stated.scale is None:
        raise UnreadableUnit(
            f"The heading {heading!r} states a unit that cannot be read as one of {ours}. Correct "
            f"the heading, or say what the unit is, {advice}."
        )
    return stated.scale if stated else None


def is_spoiled(stated: Stated, quantity: str) -> bool:
    """Whether it was meant for a unit of this quantity, where "cycles" or "std" was not."""
    return stated.scale is None and _is_spoiled(stated.text, quantity)


def _plain(text: str) -> str:
    raised = re.sub(r"10([⁰¹²³⁴-⁹⁻]+)", r"10^\1", in_ascii_forms(text)).translate(_SUPERSCRIPTS)
    return raised.lower().replace("µ", "u").replace("μ", "u").strip()


def _word_scale(word: str, quantity: str) -> float | None:
    """Outside brackets, digits are more often a name's: "VDD_5V", "MACs 224" or "V1"."""
    if quantity in ("count", "bytes"):
        factor = re.fullmatch(r"[x×]10+|[x×]?(1e\+?|10\^)\d+", word)
        lone_b = word == "b" and quantity == "count"  # as in "Model B"
        return scale_of(word, quantity) if factor or (word.isalpha() and not lone_b) else None
    return _SCALES[quantity].get(word.rstrip("0123456789"))


def _is_spoiled(word: str, quantity: str) -> bool:
    """A unit's symbol behind a prefix that is none, or a factor that may go either way."""
    if re.fullmatch(r"[x×*] ?\d[\d,.^e-]*", word):
        return True
    symbols = [name for name, scale in _SCALES[quantity].items() if scale in (1, 3600)]
    return any(
        re.fullmatch(rf"(?=.*[^ -~]|.*[?&\\])\S{{1,7}}{symbol}|\d+[munk]{symbol}", word)
        for symbol in symbols
        if word.endswith(symbol)
    )


def _is_another_unit(word: str, quantity: str) -> bool:
    unknown_prefix = len(word) == 2 and word != "ts" and word[1] in _SCALES[quantity]
    physical = _SCALES.keys() - {"count", "bytes"}
    return unknown_prefix or (word != "min" and any(word in _SCALES[each] for each in physical))


def parse_quantity(text: str, quantities: Sequence[str]) -> tuple[str, float] | None:
    """Which of `quantities` a text such as "182ms" or "3.9 mJ" gives, and its value in SI.

    A bare number is the first of them. None means that the text is none of them.
    """
    match = re.fullmatch(r"((?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?) *([^\W\d_]*)", _plain(text))
    for quantity in quantities if match else ():
        if match and (scale := scale_of(match[2], quantity) if match[2] else 1.0):
            return quantity, float(match[1]) * scale
    return None
