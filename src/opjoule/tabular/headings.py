"""The one table of known headings, and how a heading is held against it.

A heading is words, with a unit in brackets or among them: "Current(uA)", "power_mw_avg", "t/s",
"MMACs". Any other heading means nothing until --column or --unit says what it holds.
"""

import re
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache

from opjoule.tabular.units import COUNTS, PHYSICAL, SCALES, plain, scale_of


@dataclass(frozen=True)
class Known:
    """What a column may hold. Each text is a list of words."""

    names: str
    quantity: str | None = None
    # A meter's channel may have any other words, but for these. Its unit alone also tells it.
    never: str | None = None
    beside: str = ""  # other columns may have only these words beside a name


_SETTINGS = "limit set setpoint range min max peak std"
_STORED = "capacity remain remaining batt battery"  # what is left, and not what was used
_COUNTS = ("macs", "flops", "bops", "parameters")
_BYTES = ("parameter", "input", "output", "file", "activation", "intermediate", "peak_live")
_PLAIN = "model family architecture task role rig precision file status simulated"

TRACE_COLUMNS = {
    "time": Known("time timestamp datetime elapsed t ts utc", "time", never=""),
    "power": Known("power pwr p", "power", never=_SETTINGS),
    "current": Known("current curr i", "current", never=_SETTINGS),
    "voltage": Known(
        "voltage vbus vdd vcc vin u v", "voltage", never=f"{_SETTINGS} shunt trigger marker"
    ),
}
RESULT_COLUMNS = {
    **{name: Known(name) for name in _PLAIN.split()},
    "accuracy": Known(
        "accuracy acc score top1",
        beside="% pct percent test val validation eval mean int8 fp32 quantized quantised",
    ),
    **{name: Known(name, "count") for name in _COUNTS},
    **{f"{name}_bytes": Known(f"{name}_bytes", "bytes") for name in _BYTES},
    "byte_access_proxy": Known("byte_access_proxy", "bytes"),
    "arithmetic_intensity": Known("arithmetic_intensity"),
    "energy": Known("energy", "energy"),
    "gross_energy": Known("gross_energy", "energy"),
    "latency": Known("latency", "time"),
}
KNOWN = {
    **TRACE_COLUMNS,
    **RESULT_COLUMNS,
    "name": Known("name"),
    "energy_used": Known("energy", "energy", never=_STORED),
    "charge_used": Known("charge q coulomb coulombs", "charge", never=_STORED),
}
# Words that say how to take a column that is not read.
_MENTIONS = {
    "rig": "system board device platform hardware machine mcu target runtime kernels backend "
    "framework",
    "precision": "dtype quantization quantisation quantized quantised bits",
    "channel": "ch chan channel dev device dut rail sensor board src source addr address index",
    "repeat": "run runs seed rep repeat repetition trial round iteration",
    "pin": "d gpi gpio pin pins digital marker trigger",
    "spread": "peak max min std sd err",
    "idle": "idle base baseline sleep",
    "shunt": "shunt",
    "resistance": "r ohm ohms mohm ω mω res resistor resistance",
}
_REMARKS = re.compile(
    r"\b(in|of|per|each|avg|average|mean|median|min|max|p\d\d|rms|dc|net|gross|total|measured|utc"
    r"|approx|est|estimated|count|trainable|local|inf|infer|inferences?|run|image|img|frame|sample"
    r"|query|(u?int|fp|float)\d+)\b"
)
_BRACKETS = re.compile(r"[(\[{<【]([^)\]}>】]*)[)\]}>】]?")
_JOINED = re.compile(r"(time(?:stamp)?|power|current|voltage|energy|latency|shunt)")  # "busVoltage"
# A total over many inferences, or a rate, which "t/s" and "time per image/ms" are not.
_PER_MANY = re.compile(r"(per|/)[ _]?\d\w+")
_RATE = re.compile(
    r"(?<![a-z])(?:per[ _]|(?<!per[ _])(?:inf[a-z]*|images?|imgs?|frames?|samples?|it|\b1) ?/ ?)"
    r"([a-z]+)"
)
_FACTOR = re.compile(r"[x×*] ?\d[\d,.^e+-]*|(1e\+?|10\^)\d+")
_SPOILED = re.compile(r"(?=.*[^ -~]|.*[?&\\])\S{1,7}[jwavsh]")  # a µ in another encoding


@dataclass(frozen=True)
class Heading:
    words: tuple[str, ...]  # outside brackets, less the unit
    unit: str = ""  # as stated, and empty if none is
    scale: float | None = None  # to SI, or to ones; None if there is no unit that can be read

    @property
    def spoiled(self) -> bool:
        """Whether the unit was meant for one of this quantity, as "cycles" was not."""
        return not self.scale and bool(_SPOILED.fullmatch(self.unit))


class Match(IntEnum):
    """How surely a heading names a column. The surest in a table wins."""

    NONE = 0
    UNREADABLE = 1  # "Power (dBm)", which is not to be passed over in silence
    BY_UNIT = 2  # "Strom (mA)"
    BY_NAME = 3
    EXACT = 4  # a results table's "macs", beside "MACs (M)"


@lru_cache(maxsize=4096)
def parse_heading(text: str, quantity: str | None = None) -> Heading:
    """A heading's words, and the unit of `quantity` that it states.

    What stands in a unit's place and cannot be read comes back as a unit without a scale.
    """
    text = plain(text)
    outside = _JOINED.sub(r" \1 ", _BRACKETS.sub(" ", text))
    words = [word for word in re.split(r"[\s_/.,:;#]+|(?<!\de)(?<!\^)-|\?$", outside) if word]
    if quantity is None:
        return Heading(tuple(words))
    units, unknown = {}, []
    for inside in (part.strip() for each in _BRACKETS.findall(text) for part in each.split(", ")):
        unit = " ".join(re.sub(r"/|\.(?!\d)", " ", _REMARKS.sub(" ", inside)).split())
        if scale := scale_of(inside, quantity) or scale_of(unit, quantity):
            units[inside] = scale
        elif unit:
            unknown.append(inside)
    last = next((word for word in words[::-1] if word == "min" or not _REMARKS.fullmatch(word)), "")
    # One letter may be a channel's, as in "Current A raw", so it counts only at an end.
    ends = () if units else (last, *words[:1]) if quantity == "count" else (last,)
    for word in words:
        sure = len(word) > 1 and word != "min"
        if (sure or word in ends) and (scale := _word_scale(word, quantity)):
            units[word] = scale
    rest = tuple(word for word in words if word not in units)
    if quantity in COUNTS:  # in "activation_bytes (KB)", the first unit is only the name's
        rest = tuple(_without_multiplier(word, units) for word in words)
        rest = tuple(filter(None, rest))
        units = {unit: scale for unit, scale in units.items() if scale != 1}
    elif many := _PER_MANY.search(text):
        return Heading(rest, many[0])
    elif quantity in ("time", "energy") and SCALES[quantity].keys() & _RATE.findall(text):
        return Heading(rest, text)
    for part in (*unknown, *rest):
        if _FACTOR.fullmatch(part) or (_SPOILED.fullmatch(part) and not units):
            return Heading(tuple(word for word in rest if word != part), part)
    if units:
        scales = set(units.values())
        return Heading(rest, " and ".join(units), scales.pop() if len(scales) == 1 else None)
    if len(last) > 1 and last != "min" and any(last in SCALES[each] for each in PHYSICAL):
        unknown.append(last)  # another quantity's
    return Heading(rest, next(iter(unknown), ""))


@lru_cache(maxsize=4096)
def match(text: str, ours: str) -> Match:
    """How surely a heading says that its column holds `ours`, a key of KNOWN."""
    known = KNOWN[ours]
    heading, names = parse_heading(text, known.quantity), set(known.names.split())
    if known.never is not None:
        return _match_channel(text, known)
    if not known.beside:
        named = "_".join(word for word in heading.words if word != "in") in names
    else:  # here a bracket may turn the meaning, as in "Accuracy (drop)"
        words = set(re.findall(r"[^\W_]+|%", re.sub(r"top[ _-]1|(?<=acc)@1", " top1", plain(text))))
        named = bool(words & names) and words <= names | {*known.beside.split()}
    if not named:
        return Match.NONE
    if not heading.scale and (heading.unit or known.quantity in PHYSICAL):
        return Match.UNREADABLE
    return Match.EXACT if re.sub(r"\W+", "_", plain(text)) == ours else Match.BY_NAME


def mentions(text: str, topic: str) -> bool:
    """Whether a heading has a word of a topic, such as "Board ID" of a rig."""
    words = (re.sub(r"(?<=\w{3})(name|id|type|number)$", "", word) for word in _letters(text))
    return not {*_MENTIONS[topic].split()}.isdisjoint(words)


def is_reading(text: str) -> bool:
    """Whether a heading is that of any of a meter's channels, or of a channel's spread."""
    spread = mentions(text, "spread") and any(parse_heading(text, q).scale for q in PHYSICAL)
    return spread or any(match(text, ours) >= Match.BY_UNIT for ours in TRACE_COLUMNS)


def _match_channel(text: str, known: Known) -> Match:
    heading, words, names = parse_heading(text, known.quantity), _letters(text), known.names.split()
    if {*(known.never or "").split()} & {*words}:
        return Match.NONE
    named = bool({*names} & {*words})
    if heading.scale:
        # Beside another quantity's name, a bare letter is a channel's, as in "Voltage A".
        letter = len(heading.unit) == 1 and not _BRACKETS.search(text)
        foreign = any({*other.names.split()} & {*words} for other in TRACE_COLUMNS.values())
        return Match.BY_NAME if named else Match.NONE if letter and foreign else Match.BY_UNIT
    if any(parse_heading(text, other).scale for other in PHYSICAL):
        return Match.NONE  # a unit outweighs a name, so "VDD_IN (mW)" is no voltage
    if not heading.unit:
        last = _letters(" ".join(heading.words))[-1:]
        return Match.BY_NAME if {*last} & {*names} else Match.NONE
    meant = heading.spoiled and heading.unit[-1] in SCALES[known.quantity or ""]
    return Match.UNREADABLE if named or meant else Match.NONE


def _letters(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", _JOINED.sub(r" \1 ", plain(text)))


def _word_scale(word: str, quantity: str) -> float | None:
    """Outside brackets, digits are more often a name's: "VDD_5V", "MACs 224" or "V1"."""
    if quantity not in COUNTS:
        return SCALES[quantity].get(word.rstrip("0123456789"))
    lone_b = word == "b" and quantity == "count"  # as in "Model B"
    unit = _FACTOR.fullmatch(word) or (word.isalpha() and not lone_b)
    return scale_of(word, quantity) if unit else None


def _without_multiplier(word: str, units: dict[str, float]) -> str:
    """The name that is left of a word of a count: "flops" of "gflops", and none of "millions"."""
    name = re.search(r"(macs|flops|bops|parameters|bytes|byte)$", word)
    return word if word not in units else name[0] if name else ""
