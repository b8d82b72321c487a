"""How long a battery lasts in a product that infers at a steady rate and sleeps in between."""

from dataclasses import dataclass
from math import inf

from opjoule.api.comparison.rows import Row
from opjoule.common.errors import OpjouleError
from opjoule.common.notices import Notice
from opjoule.common.units import si_text
from opjoule.costs.prediction import LATENCY


@dataclass(frozen=True)
class Duty:
    rate_hz: float
    sleep_w: float
    battery_wh: float

    def __post_init__(self) -> None:
        if not (0 < self.rate_hz < inf and 0 <= self.sleep_w < inf and 0 < self.battery_wh < inf):
            raise OpjouleError(
                "The rate and the battery's capacity must be above zero, and the sleep power zero "
                "or more."
            )

    def __str__(self) -> str:
        return (
            f"Battery life is for {self.battery_wh:g} Wh at {self.rate_hz:g} Hz, with "
            f"{si_text(self.sleep_w, 'W')} in sleep. It leaves out sensors, radio, waking up and "
            "self-discharge."
        )

    def keeps_up(self, latency_s: float) -> bool:
        return latency_s * self.rate_hz <= 1

    def mean_power_w(self, gross_energy_j: float, latency_s: float) -> float:
        return gross_energy_j * self.rate_hz + self.sleep_w * max(1 - latency_s * self.rate_hz, 0)

    def days(self, gross_energy_j: float, latency_s: float) -> float:
        return self.battery_wh / self.mean_power_w(gross_energy_j, latency_s) / 24


def duty_of(rate_hz: float | None, sleep_w: float | None, battery_wh: float | None) -> Duty | None:
    if rate_hz is None and sleep_w is None and battery_wh is None:
        return None
    if rate_hz is None or sleep_w is None or battery_wh is None:
        raise OpjouleError(
            "Battery life needs all of --rate, --sleep-w and --battery-wh. For a time limit alone, "
            "give --deadline-ms."
        )
    return Duty(rate_hz, sleep_w, battery_wh)


def add_battery_life(row: Row, duty: Duty) -> None:
    latency_s, energy_j = row.latency_s, row.gross_energy_j
    if latency_s is not None and not duty.keeps_up(latency_s):
        certain = not duty.keeps_up(row.least(LATENCY))
        sentence = (
            f"takes {si_text(latency_s, 's')}, which allows {1 / latency_s:.3g} Hz and not "
            f"{duty.rate_hz:g}"
        )
        row.failures.append(Notice("too_slow", sentence, certain=certain))
        row.keeps_rate = False if certain else None
    elif latency_s is not None:
        row.keeps_rate = True
    if row.keeps_rate is False:
        return
    if latency_s is None or energy_j is None:
        lacking = "latency" if energy_j else "gross energy"
        sentence = f"no {lacking} is known, and so no battery life"
        row.warnings.append(Notice("no_battery_life", sentence))
        return
    row.mean_power_w = duty.mean_power_w(energy_j, latency_s)
    row.battery_days = duty.days(energy_j, latency_s)
    if interval := row.gross_energy_interval_j:
        row.battery_interval_days = [duty.days(end, latency_s) for end in reversed(interval)]
    if duty.sleep_w * latency_s > energy_j:
        sentence = (
            f"the sleep power, {si_text(duty.sleep_w, 'W')}, is more than it draws at work. "
            "Check that it is in watts"
        )
        row.warnings.append(Notice("sleep_above_work", sentence))


def refuse_if_all_too_slow(rows: list[Row], duty: Duty) -> None:
    if all(row.keeps_rate is False for row in rows):
        latency_s, name, board = min((row.latency_s or inf, row.name, row.board) for row in rows)
        raise OpjouleError(
            f"No model can keep a rate of {duty.rate_hz:g} Hz. The fastest, {name} on {board}, "
            f"takes {si_text(latency_s, 's')}, which allows {1 / latency_s:.3g} Hz."
        )
