"""A Raspberry Pi, whose firmware tells its real clock and whether it has throttled."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from opjoule.bench.boards.linux import LinuxBoard, LinuxSettings
from opjoule.bench.faults import Fault, Finding
from opjoule.bench.interfaces import Board, BoardState
from opjoule.bench.presets import is_model, preset_for
from opjoule.bench.settings import Host
from opjoule.bench.system import board_model
from opjoule.bench.thresholds import Validity
from opjoule.common.errors import OpjouleError
from opjoule.common.settings import Note

# The throttle word. Each bit has a twin, 16 places up, for "has happened since boot".
UNDER_VOLTAGE = 0b0001
THROTTLING = 0b1110  # frequency capped, throttled, soft temperature limit
HISTORY_SHIFT = 16
_THROTTLE_WORD = "devices/platform/soc/soc:firmware/get_throttled"
_TROUBLES = [
    (UNDER_VOLTAGE, "under-voltage", "Use a 5.1 V supply, and shorter, thicker leads."),
    (THROTTLING, "throttling", "Cool the board, and check its supply."),
]


class PiSettings(LinuxSettings):
    board_model: Note[str | None] = None  # the first words of the board's name for itself

    def open(self, host: Host) -> Board:
        return RaspberryPi(self, host)


class RaspberryPi(LinuxBoard):
    _settings: PiSettings
    cooling_advice = "Fit a fan, on a supply of its own."
    clock_advice = (
        "A Pi 4 of revision 1.4 or later reaches 1.8 GHz with arm_boost=1 in "
        "/boot/firmware/config.txt. "
    )

    def state(self) -> BoardState:
        alarm = self._number(self._alarm) if self._alarm else None
        return replace(
            super().state(),
            throttle_word=self._throttle_word(),
            voltage_alarm=None if alarm is None else bool(alarm),
        )

    def faults(self, states: Sequence[BoardState]) -> Iterator[Fault]:
        bits = _throttle_bits(states) or 0
        if bits & UNDER_VOLTAGE:
            yield Fault("under_voltage", "The board saw under-voltage. Use shorter, thicker leads.")
        if bits & THROTTLING:
            detail = "The board throttled its clock. Cool it, and check its supply."
            yield Fault("throttling", detail)
        if any(map(_unread, states)):
            yield Fault("board_unread", "The board's clock or throttle word could not be read.")
        yield from super().faults(states)

    def throttled(self, states: Sequence[BoardState]) -> bool | None:
        """None also if history that was already set could hide a spell."""
        if (bits := _throttle_bits(states)) is None:
            return None
        hidden = (states[0].throttle_word or 0) >> HISTORY_SHIFT & (UNDER_VOLTAGE | THROTTLING)
        return True if bits else None if hidden else False

    def check_model(self) -> None:
        if (model := self._other_model()) and (preset := preset_for(model)):
            raise OpjouleError(
                f"This board is a {model}, and rig {self._rig.name} is for a "
                f"{self._settings.board_model}. Use `--rig {preset}`, or `base: {preset}` in "
                "a rig of your own."
            )

    def check_readable(self) -> None:
        if _unread(self.state()):
            raise OpjouleError(
                "`vcgencmd` gives no clock or throttle word, so throttling would go unseen. On a "
                "Raspberry Pi, run `sudo usermod -aG video $USER` and log in again. On another "
                "board, use `--set board=linux`."
            )

    def warnings(self) -> Iterator[Finding]:
        if model := self._other_model():
            yield Finding(
                "warn",
                "board",
                f"This board is a {model}, which has no preset, and the rig's clock and currents "
                f"are those of a {self._settings.board_model}. Give it a rig of your own, with its "
                "board_model, frequency_hz, min_idle_a and max_idle_a.",
            )
        word = self.state().throttle_word or 0
        for bits, topic, advice in _TROUBLES:
            if word >> HISTORY_SHIFT & bits and not word & bits:
                seen = "A new spell shows only if it lasts until the board is read"
                if bits == UNDER_VOLTAGE and self._alarm:
                    seen += ", or raised the kernel's alarm in the 2 s before"
                yield Finding(
                    "warn",
                    topic,
                    f"The board has had {topic} since boot, and that flag stays set, so detection "
                    f"is degraded. {seen}. {advice} Then reboot.",
                )

    def checks(self, rules: Validity) -> Iterator[Finding]:
        yield from super().checks(rules)
        self.check_readable()
        state = self.state()
        now = (state.throttle_word or 0) | UNDER_VOLTAGE * bool(state.voltage_alarm)
        for bits, topic, advice in _TROUBLES:
            if now & bits:
                yield Finding("fail", topic, f"It is happening now. {advice}")
        yield from self.warnings()

    @cached_property
    def _alarm(self) -> str | None:
        """The kernel asks the firmware every 2 s whether the voltage has dipped meanwhile."""
        for name in self._system.find("class/hwmon/hwmon*/in0_lcrit_alarm"):
            if self._system.get(f"{posixpath.dirname(name)}/name") == "rpi_volt":
                return name
        return None

    def _other_model(self) -> str | None:
        found, expected = board_model(self._system), self._settings.board_model
        return found if found and expected and not is_model(found, expected) else None

    def _frequency_hz(self) -> float | None:
        """Never scaling_cur_freq, which on a Pi is only the clock that was asked for."""
        if match := re.search(r"=(\d+)", self._vcgencmd("measure_clock", "arm")):
            return float(match[1])
        return self._cpufreq_hz("cpuinfo_cur_freq")

    def _throttle_word(self) -> int | None:
        text = self._vcgencmd("get_throttled") or self._system.get(_THROTTLE_WORD)
        match = re.fullmatch(r"(?:throttled=0x)?([0-9a-fA-F]+)", text or "")
        return int(match[1], 16) if match else None

    def _vcgencmd(self, *words: str) -> str:
        return self._system.run("vcgencmd", *words) or ""


def _throttle_bits(states: Sequence[BoardState]) -> int | None:
    """What was on at any reading, or has happened since the first. Older history says nothing."""
    words = [state.throttle_word for state in states if state.throttle_word is not None]
    bits = UNDER_VOLTAGE * any(state.voltage_alarm for state in states)
    for word in words:
        bits |= word | (word & ~words[0]) >> HISTORY_SHIFT
    return bits & (UNDER_VOLTAGE | THROTTLING) if words else None


def _unread(state: BoardState) -> bool:
    return None in (state.throttle_word, state.frequency_hz)
