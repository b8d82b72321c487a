"""Faults that only a second column or a register's size shows, and their innocent doubles."""

import numpy as np
import pandas as pd
import pytest

from opjoule.api.integrating import integrate
from opjoule.common.errors import OpjouleError
from opjoule.tabular import table as user_table
from tests.traces.exports import codes

pytestmark = pytest.mark.slow

ROWS, STEP_S, VOLTS = np.arange(2001), 0.01, 5.0
BUSY = (ROWS % 500 > 300) & (ROWS % 500 <= 310)  # 2% of the time


@pytest.fixture
def run(tmp_path):
    def run(columns, **options):
        table = pd.DataFrame({"t_s": ROWS * STEP_S, "bus_V": VOLTS} | columns)
        table.to_csv(tmp_path / "trace.csv", index=False, float_format="%.10g")
        return integrate(tmp_path / "trace.csv", **options)

    return run


def load_ma(idle_ma=20.0, busy_ma=60.0, noise_ma=0.1):
    return np.random.default_rng(0).normal(np.where(BUSY, busy_ma, idle_ma), noise_ma)


def true_j(current_ma):
    return pytest.approx(current_ma[1:].sum() * 1e-3 * VOLTS * STEP_S, rel=1e-6)


@pytest.mark.parametrize(
    ("heading", "unit_c"),
    [("Charge (C)", 1), ("Q [µC]", 1e-6), ("mAh", 3.6), ("charge_mAs", 1e-3), ("Used (Ah)", 3600)],
)
@pytest.mark.parametrize("total", [np.cumsum, np.array], ids=["so far", "each row"])
def test_a_charge_column_must_be_the_currents_integral(run, heading, unit_c, total):
    current_ma = load_ma()
    charge = total(current_ma) * 1e-3 * STEP_S / unit_c
    result = run({"i_ma": current_ma, heading: charge})
    assert result.windows[0].total_j == true_j(current_ma)
    assert "total_differs" not in codes(result)
    with pytest.raises(OpjouleError, match=r"current and time give 0\.415\d* C .* gives 0\.83"):
        run({"i_ma": current_ma, heading: 2 * charge})
    named = run({"i_ma": current_ma, heading: 2 * charge}, column={"current": "i_ma"})
    assert "total_differs" in codes(named)


@pytest.mark.parametrize(
    ("heading", "values"),
    [
        ("Temp (C)", 30 + ROWS / 100),
        ("cpu_mC", 30_000 + ROWS),
        ("Charge (%)", 50 + ROWS // 500),
        ("charge_now (uAh)", 3e6 - 1000 * (ROWS // 700)),
        ("energy_now (Wh)", 40 - ROWS / 1000),
        ("Charge (mAh)", ROWS // 1500),  # one tick is nine times all that was drawn
    ],
)
def test_temperatures_batteries_and_coarse_counters_contradict_nothing(run, heading, values):
    result = run({"i_ma": load_ma(), heading: values}, auto=True)
    assert result.warnings == []


def test_a_wrong_charge_only_warns_where_the_energy_is_confirmed(run):
    current_ma = load_ma()
    so_far_mc = current_ma.cumsum() * STEP_S
    columns = {"i_ma": current_ma, "e_mj": so_far_mc * VOLTS, "q_mc": so_far_mc * 3}
    assert run(columns).warnings[0].fields == {"column": "q_mc"}
    with pytest.raises(OpjouleError, match="'e_mj'"):
        run(columns | {"e_mj": so_far_mc, "q_mc": so_far_mc})


@pytest.mark.parametrize(
    "spoil",
    [
        lambda mw: np.minimum(mw, 200),
        lambda mw: np.roll(np.minimum(mw, 200), 1),
        lambda mw: mw % 256,
        lambda mw: np.where(BUSY, 1.2 * mw, mw),
    ],
    ids=["clipped", "clipped and late", "wrapped", "another range"],
)
def test_power_that_is_wrong_only_in_the_bursts_stops(run, spoil):
    current_ma = load_ma()
    columns = {"i_ma": current_ma, "p_mw": spoil(current_ma * VOLTS)}
    with pytest.raises(OpjouleError, match=r"rows, the first at .* --column current=i_ma"):
        run(columns)
    settled = run(columns, column={"current": "i_ma"}, auto=True, inferences=1)
    assert settled.energy_j == pytest.approx(0.02, rel=0.01)


def test_power_that_misses_half_of_a_low_burst_warns(run):
    current_ma = load_ma(400, 460)
    result = run({"i_ma": current_ma, "p_mw": np.minimum(current_ma, 430) * VOLTS})
    assert "2.15 W on 40 rows, the first at 3.01 s" in result.warnings[0]


@pytest.mark.parametrize("idle_ma", [1.1, 20])
@pytest.mark.parametrize(
    "read",
    [
        lambda mw, _: np.roll(mw, 1),
        lambda mw, _: np.roll(mw, 4),
        lambda mw, _: pd.Series(mw).ewm(alpha=0.3).mean(),
        lambda mw, _: pd.Series(mw).rolling(8, min_periods=1).mean(),
        lambda mw, _: 1.06 * mw,
        lambda mw, _: 2 * np.round(mw / 2),
        lambda mw, rng: mw * rng.normal(1, 0.2, len(mw)),
    ],
    ids=["late", "later", "smoothed", "averaged", "gain", "rounded", "read at other moments"],
)
def test_power_from_a_sound_meter_agrees(run, idle_ma, read):
    current_ma = load_ma(idle_ma)
    power_mw = read(current_ma * VOLTS, np.random.default_rng(100))
    assert "power_differs" not in codes(run({"i_ma": current_ma, "p_mw": power_mw}))


@pytest.mark.parametrize(
    ("count_ma", "bits", "idle_counts"),
    [(0.1, 16, 1), (1.25, 16, 1), (0.0305, 16, 2), (0.1, 16, -9), (0.001, 32, 0)],
)
@pytest.mark.parametrize("with_power", [False, True])
def test_negative_currents_read_as_unsigned_are_missing(
    run, monkeypatch, count_ma, bits, idle_counts, with_power
):
    monkeypatch.setattr(user_table, "_CHUNK_ROWS", 990)
    counts = load_ma(idle_counts, 900, 2).round()
    current_ma = (counts % 2**bits * count_ma).round(3)
    columns = {"i_ma": current_ma} | ({"p_mw": current_ma * VOLTS} if with_power else {})
    result = run(columns, window=[(3, 3.1), (3, 5), (19.8, 20)])
    assert result.windows[0].total_j == true_j(current_ma[300:311])
    assert result.windows[1].status == "broken"
    assert (result.windows[2].status == "broken") == (counts[1981:] < 0).any()
    assert "wrapped" in codes(result)


@pytest.mark.parametrize("busy_ma", [5, 43, 64, 65, 65.5, 66, 650])
@pytest.mark.parametrize("noise_ma", [0, 0.001, 0.1])
def test_steady_bursts_far_above_sleep_are_no_wraps(run, busy_ma, noise_ma):
    current_ma = np.abs(load_ma(0.008, busy_ma, np.where(BUSY, noise_ma, 0.001))).round(3)
    assert run({"i_ma": current_ma}).windows[0].total_j == true_j(current_ma)
