"""Reads what TFLite Micro's `MicroProfiler` prints in `Log`, `LogCsv` or `LogTicksPerTagCsv`.

A log counts ticks, whose length each port chooses: a cycle on most Cortex-M builds, and a
microsecond on Arduino and the ESP32. Only the text form says how many milliseconds they make.
"""

import re
from collections.abc import Sequence
from itertools import cycle
from math import exp, inf
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from opjoule.common.errors import OpjouleError
from opjoule.common.files import refuse_if_larger
from opjoule.common.text import printable
from opjoule.costs.prediction import LATENCY, Estimate, Prediction
from opjoule.graph.profile import Profile

MAX_BYTES = 10_000_000
# A serial monitor may put a time before each line. Tags in lower case are the user's own events.
_TAG = r"\b(?P<tag>[A-Z][A-Z\d_]+)"
_COMMA, _TICKS = r'[" ]*[,;\t][" ]*', r"(?P<ticks>-?\d{1,20})(?![.\d])"
_TEXT = re.compile(rf"{_TAG}\s+took\s+{_TICKS}\s+ticks\s+\((?P<ms>-?\d{{1,20}})\s+ms\)")
_CSV = re.compile(rf"\d{_COMMA}{_TAG}{_COMMA}{_TICKS}")
_TOTALS = re.compile(_TAG + _COMMA + _TICKS)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")  # as ESP-IDF's monitor adds
# The first inference alone also sets up the variables, so these are left out of the match.
_SET_UP = ("CALL_ONCE", "VAR_HANDLE", "ASSIGN_VARIABLE")
_TIMER_TICKS_HZ = 1e6
_LIKELY_SCALES = (0.25, 10)  # a board is never much faster than its counted cycles
_RATE_TOLERANCE = 1.02
_SLOWEST_CORE_HZ = 4e6  # ticks that come faster are taken for the cycles of some core
_MOST_UNEVEN = 2.2  # how far two layers of one kernel differ against their estimates on a board
_WIDTH_LEAVES = 0.2  # of the layers' variance about one scale, where another width explains a log
# A small layer's time is mostly the profiler's own, so all such layers are taken together.
_SMALL_SHARE, _FEWEST_TICKS = 0.02, 20


class Event(NamedTuple):
    tag: str
    ticks: int
    ms: int = 0  # rounded down; also 0 where the log does not say


class Timing(NamedTuple):
    steps: frozenset[int]
    seconds: float


def read_log(
    path: Path, profile: Profile, expected: Prediction, clock_hz: float, tick_hz: float | None
) -> tuple[list[Timing], float]:
    """The time of the model's layers, and the rate of the ticks, which is `tick_hz` if given."""
    events, by_tag = _events(path)
    groups = _by_tag(events, profile, path) if by_tag else _by_step(events, profile, path)
    total = sum(groups.values())
    if total <= 0 or any(event.ticks < 0 for event in events):
        raise OpjouleError(
            f"{path} counts no time, or negative time. Build with a micro_time.cc whose "
            "GetCurrentTimeTicks reads a timer of your board."
        )
    estimate = expected.estimates[LATENCY]
    tick_hz = tick_hz or _tick_hz(events, total / estimate.value, clock_hz, path)
    least = max(_SMALL_SHARE * total, _FEWEST_TICKS)
    large = {steps: ticks for steps, ticks in groups.items() if ticks >= least}
    if not by_tag:
        counted = estimate.by_step
        scales = {at: own / tick_hz / counted[at] for (at,), own in large.items() if counted[at]}
        uneven = _uneven_kernel(scales, expected.kernel_paths)
        if cause := uneven or _other_width(scales, total / tick_hz, estimate, profile):
            advice = "If it is the right file, give its whole latency in a table"
            raise _another_model(path, profile, f"{cause}. {advice}")
    small = frozenset(step for steps in groups.keys() - large.keys() for step in steps)
    if (rest := total - sum(large.values())) >= least or not large:
        large[small] = rest
    elif small:  # even together they are too brief to tell anything, so they join the largest
        largest = max(large, key=large.__getitem__)
        large[largest | small] = large.pop(largest) + rest
    return [Timing(steps, ticks / tick_hz) for steps, ticks in large.items()], tick_hz


def _events(path: Path) -> tuple[list[Event], bool]:
    """Those of the finest form in the log, and whether each is the total of an operator."""
    if not path.is_file():
        raise OpjouleError(f"There is no file {printable(path)}. Name a saved profiler's log.")
    refuse_if_larger(path, MAX_BYTES)
    text = path.read_text(encoding="utf-8-sig", errors="replace")  # a reset leaves stray bytes
    for form in (_TEXT, _CSV, _TOTALS):
        if found := [match.groupdict() for match in form.finditer(_COLOUR.sub("", text))]:
            events = [
                Event(each["tag"], int(each["ticks"]), int(each.get("ms", 0))) for each in found
            ]
            return [event for event in events if event.tag not in _SET_UP], form is _TOTALS
    raise OpjouleError(
        f"{path} holds no events of TFLite Micro's MicroProfiler, such as `CONV_2D took 1200 ticks "
        "(1 ms).` Save what its Log or LogCsv prints, as UTF-8 text."
    )


def _by_step(events: Sequence[Event], profile: Profile, path: Path) -> dict[frozenset[int], float]:
    """The median over the inferences. A capture may begin or end in the middle of one."""
    steps = [step for step in profile.steps if step.operator not in _SET_UP]
    if any(step.repeats > 1 for step in steps):
        raise OpjouleError(
            f"{printable(profile.path)} has a loop, whose events cannot be matched to its layers. "
            "Give its whole latency in a table instead."
        )
    names, tags = [step.operator for step in steps], [event.tag for event in events]
    for start in range(min(len(names), len(tags) - len(names) + 1)):
        turned = names[len(names) - start :] + names[: len(names) - start]
        if all(tag == name for tag, name in zip(tags, cycle(turned))):
            whole = events[start:]
            if len(tags) % len(names) + start and len(whole) < 2 * len(names):
                break  # one inference and a few more events are more likely a longer model's
            return {
                frozenset([step.step]): median(event.ticks for event in whole[at :: len(names)])
                for at, step in enumerate(steps)
            }
    at = next((i for i, pair in enumerate(zip(tags, cycle(names))) if pair[0] != pair[1]), None)
    cause = f"it has {len(tags):,} events, for {len(names):,} layers"
    if at is not None:
        cause = f"its event {at} is {tags[at]}, where the model has {names[at % len(names)]}"
    raise _another_model(path, profile, cause)


def _by_tag(events: Sequence[Event], profile: Profile, path: Path) -> dict[frozenset[int], float]:
    steps: dict[str, list[int]] = {}
    for step in (each for each in profile.steps if each.operator not in _SET_UP):
        steps.setdefault(step.operator, []).append(step.step)
    if odd := sorted(steps.keys() ^ {event.tag for event in events}):
        raise _another_model(path, profile, f"only one of them has {odd[0]}")
    # The profiler adds up all inferences since it was last cleared, so the first total is used.
    first = {event.tag: event.ticks for event in reversed(events)}
    return {frozenset(own): first[tag] for tag, own in steps.items()}


def _uneven_kernel(scales: dict[int, float], kernel_paths: Sequence[str]) -> str | None:
    """`scales` are layers' times over their estimates. A build moves those of one kernel alike."""
    for kernel in dict.fromkeys(kernel_paths[step] for step in scales):
        own = sorted((at for at in scales if kernel_paths[at] == kernel), key=scales.__getitem__)
        if (uneven := scales[own[-1]] / scales[own[0]]) > _MOST_UNEVEN:
            return (
                f"layers {own[0]} and {own[-1]} run one kernel, yet against their estimates they "
                f"differ {uneven:.1f}-fold"
            )
    return None


def _other_width(
    scales: dict[int, float], total_s: float, estimate: Estimate, profile: Profile
) -> str | None:
    """Why a total that is unlikely on the board is that of the same design at another width.

    A slow build scales all layers alike. A width scales those between the input and the output,
    and twice over where a layer mixes hidden channels into hidden channels.
    """
    low, high = estimate.interval or (0, inf)
    products = [step for step in profile.steps if step.macs]
    if low <= total_s <= high or not products:
        return None
    mixing = {step.step for step in products[1:-1] if step.groups == 1}
    first, last = products[0].step, products[-1].step
    powers = np.array([(first <= step <= last) + (step in mixing) for step in scales])
    if len(set(powers)) < 2:
        return None
    logs = np.log(list(scales.values()))
    log_width = logs @ powers / (powers @ powers)
    if np.mean((logs - log_width * powers) ** 2) >= _WIDTH_LEAVES * logs.var():
        return None
    return f"its layers take as long as with about {exp(log_width):.2g} times the channels"


def _tick_hz(events: Sequence[Event], expected_hz: float, clock_hz: float, path: Path) -> float:
    """`expected_hz` is the rate at which the log would agree with the estimate."""
    usual = (clock_hz, _TIMER_TICKS_HZ)
    if any(event.ms for event in events):
        low = max(1e3 * event.ticks / (event.ms + 1) for event in events)
        high = min(1e3 * event.ticks / event.ms if event.ms else inf for event in events)
        rates = [r for r in (*usual, 1e3) if low / _RATE_TOLERANCE <= r <= high * _RATE_TOLERANCE]
        if not rates and 1 / _RATE_TOLERANCE < high / low < _RATE_TOLERANCE:
            rates = [(low + high) / 2]
            if low > _SLOWEST_CORE_HZ:
                raise OpjouleError(
                    f"{path} ticks at about {rates[0] / 1e6:.3g} MHz, and the board's clock is "
                    f"{clock_hz / 1e6:g} MHz. Give yours with --clock-mhz, or --tick-hz if the "
                    "ticks are a timer's."
                )
    else:
        rates = [r for r in usual if _LIKELY_SCALES[0] < expected_hz / r < _LIKELY_SCALES[1]]
    if len(set(rates)) != 1:
        raise OpjouleError(
            f"{path} does not show how long a tick is. As cycles its ticks make "
            f"{expected_hz / clock_hz:.3g} times the estimated latency, and as microseconds "
            f"{expected_hz / _TIMER_TICKS_HZ:.3g} times. Check that it is of one inference of this "
            "model, and give the ticks in a second with --tick-hz."
        )
    return rates[0]


def _another_model(path: Path, profile: Profile, cause: str) -> OpjouleError:
    return OpjouleError(
        f"{path} is the log of another model than {printable(profile.path)}: {cause}. --log takes "
        "the file that ran, and the whole of its log."
    )
