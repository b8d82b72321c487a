"""A meter that freezes or writes an error code, and the sound traces that resemble those."""

import numpy as np
import pytest

from opjoule import integrate
from opjoule.traces.faults import frozen_runs
from tests.traces.exports import codes, save
from tests.traces.planted import write_trace

ROWS = np.arange(2000)
BUSY = ROWS % 500 >= 400


def noise(seed, size=1.0):
    return np.random.default_rng(seed).normal(0, size, len(ROWS))


def run(folder, current_ma, **options):
    rows = (f"{t},{ma:.6g},{5 + t % 3 / 1000}" for t, ma in enumerate(current_ma))
    return integrate(save(folder, ["t_ms,i_ma,u_v", *rows]), **options)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("size", "digits", "repeats"),
    [(4, 3, 1), (4, 0, 1), (0.8, 0, 1), (4, 3, 4)],
    ids=["fine", "coarse", "noise of one step", "polled too often"],
)
def test_a_frozen_meter_breaks_its_window_and_no_other(tmp_path, seed, size, digits, repeats):
    current_ma = np.repeat((551 + noise(seed, size)).round(digits), repeats)[:2000]
    current_ma[1200:1600] = 551
    options = {"window": [(0, 1), (1, 1.9)]}
    result = run(tmp_path, current_ma, **options)
    assert [window.status for window in result.windows] == ["ok", "broken"]
    assert result.warnings[0].fields["first_s"] == pytest.approx(1.2, abs=0.005)
    assert "frozen" in result.windows[1].reason
    assert run(tmp_path, current_ma, trust_readings=True, **options).windows[1].status == "ok"


def test_a_frozen_idle_breaks_only_the_windows_that_rest_on_it(tmp_path):
    current_ma = np.where(ROWS < 1800, 550 + noise(0), 550.5)
    spans = {"window": [(0.4, 0.5), (1.4, 1.5)], "idle": [(0, 0.3), (0.6, 1.3), (1.6, None)]}
    first, second = run(tmp_path, current_ma, **spans).windows
    assert (first.status, second.status, second.net_j) == ("ok", "broken", None)
    assert "idle" in second.reason
    assert "frozen" in second.reason


def test_a_frozen_current_shows_through_a_power_that_moves_with_the_voltage(tmp_path):
    current_ma, voltage_v = np.where(ROWS < 1500, 550 + noise(0), 550.5), 5 + noise(1, 0.002)
    rows = (f"{t},{i},{u},{i * u}" for t, i, u in zip(ROWS, current_ma, voltage_v, strict=True))
    result = integrate(save(tmp_path, ["t_ms,i_ma,u_v,p_mw", *rows]), window=[(0, 1), (1, 1.9)])
    assert [window.status for window in result.windows] == ["ok", "broken"]


def test_a_meters_own_file_may_freeze_too(tmp_path):
    power_w = np.where(ROWS < 1500, 2 + noise(0, 0.01), 2.0)
    assert "frozen" in codes(integrate(write_trace(tmp_path / "t.bin", power_w), window=(0, 1)))


@pytest.mark.parametrize("seed", range(3))
def test_sound_traces_that_repeat_a_value_are_not_frozen(seed):
    once = (ROWS > 900) & (ROWS < 1200)
    sound = {
        "no noise": np.select([ROWS < 500, ROWS < 900, ROWS < 1500], [1.0, 3.0, 9.0], 1.0),
        "smooth edges": np.interp(ROWS, [0, 200, 900, 1100, 2000], [1, 3, 3, 9, 9]),
        "a steady sleep": np.where(once, 0.4, 70 + noise(seed, 20).clip(-60)),
        "a clipped burst": np.where(once, 9.99, 2 + noise(seed, 0.1)),
        "a level that comes back": np.where(BUSY, 5.0, np.where(once, 9, 2) + noise(seed, 0.1)),
        "a coarse meter": (5.2 + ROWS / 700 + noise(seed, 0.25)).round(),
        "a coarse meter at idle": (np.where(once, 3, 4 + noise(seed, 0.3))).round(1),
        "a slow meter": np.repeat(2 + noise(seed, 0.1), 9 + ROWS % 4),
    }
    assert [kind for kind, values in sound.items() if frozen_runs(values)] == []


@pytest.mark.parametrize(
    ("burst_ma", "busy"),
    [(9.99, BUSY), (9.99, ROWS == 70), (99.9, BUSY & (ROWS < 600)), (999, BUSY), (9999, BUSY)],
)
def test_bursts_that_read_all_nines_are_no_error_codes(tmp_path, burst_ma, busy):
    assert run(tmp_path, np.where(busy, burst_ma, 2 + noise(0, 0.01))).windows[0].status == "ok"


@pytest.mark.parametrize(("code", "faulty"), [(9999, ROWS % 700 == 600), (999.9, ROWS > 1700)])
def test_nines_that_come_alone_or_once_are_error_codes(tmp_path, code, faulty):
    result = run(tmp_path, np.where(faulty, code, 200 + noise(0)), window=[(0, 0.5), (1, 1.99)])
    assert (codes(result)[0], result.windows[1].status) == ("error_code", "broken")
