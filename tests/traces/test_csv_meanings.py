"""CSV traces whose units, channels, clock or readings could turn into a confident wrong number."""

from datetime import datetime, timedelta

import numpy as np
import pytest

from opjoule.api.integrating import integrate
from opjoule.common.errors import OpjouleError
from opjoule.tabular import table as user_table
from tests.traces.exports import codes

TENTHS = np.arange(101) / 10


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Integrates a header and a row for each tenth of 10 s. A row is text, or made of time."""
    monkeypatch.setattr(user_table, "_CHUNK_ROWS", 64)

    def run(header, row, times=TENTHS, end="\n", **options):
        rows = [row(t) if callable(row) else f"{t},{row}" for t in np.asarray(times).tolist()]
        (tmp_path / "trace.csv").write_text("\n".join([header, *rows]) + end, encoding="utf-8")
        return integrate(str(tmp_path / "trace.csv"), **options)

    return run


def joules(result):
    return pytest.approx(result.windows[0].total_j, rel=1e-6)


def tick(time_s):
    return round(time_s * 10)


@pytest.mark.parametrize(
    ("header", "row", "options"),
    [
        ("t (s),VDD_IN (mW),VDD_SOC (mW)", "2000,5", {"column": {"power": "VDD_IN (mW)"}}),
        ("t (s),POM_5V_IN [mW]", "2000", {}),
        ("t (s),power cur", "2000", {"column": {"power": "power cur"}, "unit": {"power": "mW"}}),
        ("t (s),Power (W)", "2000", {"unit": {"Power": "milliwatts"}}),
        ("t (s),Current (0.1 mA),Voltage (V)", "4000,5", {}),
        ("t (s),Current (\ufffdA)", "4e5", {"voltage": 5, "unit": {"current": "µA"}}),
        ("t (s), power.draw [W]", " 2.00 W", {}),
        ("t (s),power", lambda t: f"{t}s,{('2 W', '2000mW')[tick(t) % 2]}", {}),
        ("t (s),Power (%),Current (A),Voltage (V)", "40,0.4,5", {}),
        ("Time,p_w", lambda t: f"{1714557600000 + 100 * tick(t)},2", {"unit": {"time": "ms"}}),
        ("Time,p_w", lambda t: f"10:00:{int(t):02}:{tick(t) % 10 * 100},2", {}),
        (
            "Date,Time,p_w",
            lambda t: (
                f"31.01.25,23:59:{55 + t:04.1f},2" if t < 5 else f"01.02.25,0:00:{t - 5:04.1f},2"
            ),
            {},
        ),
        ("t_s,p_w,bus_V,current_mA,Energy (mWh)", lambda t: f"{t},2,5,410,{int(t / 1.8)}", {}),
        ("t_s,p_w,Energy (mJ),GPU energy (J)", lambda t: f"{t},2,{200 + tick(t) % 2},{t}", {}),
        ("t_s,p_w,run,seed,temp", lambda t: f"{t},2,{t // 4},{tick(t) % 3},{40 + t // 1}", {}),
        ("t_s,ch,p_w", lambda t: f"{t},A,2\n{t},B,7", {"where": {"CH": "a"}}),
    ],
)
def test_each_of_these_is_two_watts(run, header, row, options):
    result = run(header, row, **options)
    assert (joules(result), result.warnings) == (20, [])


@pytest.mark.parametrize(
    ("header", "row", "options", "warning"),
    [
        ("t_s,Vsense (mV),I (A)", "10,0.4", {"voltage": 5}, "flag_voltage"),
        ("t_s,U (V),I (A)", lambda t: (f"{t},5,", f"{t},,0.4")[tick(t) % 2], {}, "held"),
        ("t_s,U (V),I (A)", lambda t: f"{t},{'' if tick(t) % 10 else 5},0.4", {}, "held"),
        ("t_s,p_w", lambda t: f"{int(t)},2", {}, "shared_times"),
        ("t_s,p_w", lambda t: "\n".join([f"{t},{1 + tick(t) % 2 * 2}"] * 2), {}, "shared_times"),
        ("t_s,p_w,U (V),I (A)", "2,230,0.015", {}, "power_differs"),
        ("t_s,p_w,U (V),I (A)", "2,5,4", {"column": {"power": "p_w"}}, "power_differs"),
        ("t_s,p_w", lambda t: f"{t},{4 * (t > 5)}", {}, "zeros_kept"),
    ],
)
def test_two_watts_that_need_a_word(run, header, row, options, warning):
    result = run(header, row, **options)
    assert joules(result) == 20
    assert warning in codes(result)


@pytest.mark.parametrize(
    ("header", "row", "message"),
    [
        *(
            (f"t_s,{heading},U (V)", "5000,3.3", "--unit current=")
            for heading in ["I (\ufffdA)", "Current (ÂµA)", "current_?A", "Strom (Î¼A)", "I (LSB)"]
        ),
        ("Time (ticks),p_w", "2", "--unit time="),
        ("Sample rate: 10 Hz\nt_ms,p_w", "2", "--unit time=s"),
        ("t_s,Power (dBm)", "2", "--unit power="),
        ("Time,Power\ns,?W", "2", "--unit power="),
        ("t_s,Vsense (mV),I (A)", "10,0.4", "sense resistor"),
        ("t_s,p_mw,U (V),I (mA)", "31.25,5,50", "gives 250 mW.*--column 'current=I"),
        ("t_s,p_w,Energy (Wh)", lambda t: f"{t},2,{t / 1.8}", "gives 20000 J"),
        ("t_s,x,p_w", lambda t: f"{t},{tick(t) % 2},{1 + tick(t) % 2}", "--where x=0.*--pool x"),
        ("t_s,rail,p_w", lambda t: f"{t},a,1\n{t},b,1\n{t},c,1\n{t},d,2", "--where rail=a"),
        ("t_s,x,U (V),I (A)", lambda t: f"{t},{('0,5', '1,12')[int(t) % 2]},1", "--where x=0"),
        ("t_s,p_w", lambda t: f"{t},1\n{t},3", "share a time differ"),
        ("t_s,MHz,p_w", lambda t: f"{t},600,2" if t < 5 else f"{t},1500,3", "--where MHz=600"),
        ("t_s,dut,p_w", lambda t: f"{t},a,2" if t < 5 else f"{t - 5},b,2", "--where COLUMN"),
        ("Timestamp(ms),Current(uA),U (V)", lambda t: f"{t / 1e3},5,3", "its meter's 100,000"),
        ("Time,p_w", lambda t: f"10:00:{int(t):02}:{tick(t) % 10}0,2", "fourth part"),
    ],
)
def test_a_stop_names_the_cause_and_the_flag(run, header, row, message):
    with pytest.raises(OpjouleError, match=message):
        run(header, row)


@pytest.mark.parametrize(
    ("bad", "until_s"),
    [
        (0, 11),
        (0, 7),
        (0, 6.15),
        (-3053.6, 7),
        (-9999, 6.15),
        (65535, 6.15),
        (-1, 6.15),
        (4e6, 6.15),
    ],
)
def test_a_meters_fault_breaks_its_window_unless_it_is_trusted(run, bad, until_s):
    def row(t):
        return f"{t},5,{bad if 6 < t < until_s else 400 + tick(t) % 3}"

    options = {"window": [(0, 5), (5, 10)]}
    result = run("t_s,bus_V,current_mA", row, **options)
    assert [window.status for window in result.windows] == ["ok", "broken"]
    trusted = run("t_s,bus_V,current_mA", row, trust_readings=True, **options)
    assert trusted.windows[1].status == "ok" or "missing" not in trusted.windows[1].reason


def test_zeros_that_the_shunt_contradicts_are_missing(run):
    with pytest.raises(OpjouleError, match="missing samples"):
        run("t_s,shunt_mV,current_mA", lambda t: f"{t},40,{400 * (t > 2)}", voltage=5)


@pytest.mark.parametrize("header", ["Timestamp(ms),Current(uA)", "t_ms,i_ua"])
def test_a_sleeping_boards_zeros_and_small_negative_currents_stay(run, header):
    currents = np.random.default_rng(0).normal(0.2, 0.6, 101).round(1)
    currents[40:50] = 5000
    result = run(header, lambda t: f"{t},{currents[tick(t)]}", voltage=1)
    assert joules(result) == currents[1:].sum() * 1e-10


def test_pins_states_and_loads_are_not_channels(run):
    loads = np.random.default_rng(0).integers(0, 5, 101)

    def row(t):
        on = tick(t) % 20 >= 10
        return f"{t},{1 + 2 * on},{int(on)},{('idle', 'run')[on]},{loads[tick(t)] + 90 * on}"

    result = run("t_s,p_w,busy,state,cpu", row, window=(0.9, 1.9))
    assert (joules(result), result.warnings) == (3, [])
    assert joules(run("t_s,p_w,busy,state,cpu", row)) == 20


def test_a_torn_last_cell_is_never_read_as_a_number(run):
    for last, total_j, warned in [
        ("10.0,25", 24.75, 1),
        ("10.0,", 24.75, 1),
        ("1", 24.75, 1),
        ("10.0,2500", 25, 0),
    ]:
        result = run("t_s,p_mw", "2500", TENTHS[:-1], end=f"\n{last}")
        assert (joules(result), len(result.warnings)) == (total_j, warned)


def test_another_day_is_a_gap(run):
    for header, form in [
        ("time,p_w", "0{}/02/2025 10:00:{:02}"),
        ("day,time,p_w", "2025-02-0{},10:00:{:02}"),
    ]:
        result = run(
            header, lambda t, f=form: f.format(1 + (t > 4), t) + ",2", range(9), window=(0, 4)
        )
        assert result.warnings[0].fields == {"gap_s": 86_401}


def test_rounded_times_are_no_gaps_but_lost_rows_are(run):
    assert joules(run("t_s,p_w", "2", (np.arange(401) * 0.0107).round(2))) == 2 * 4.28
    lost_once = np.delete(np.arange(401), 90) / 100
    assert joules(run("t_s,p_w,e_j", lambda t: f"{t},2,{2 * t}", lost_once)) == 8
    for lost in ([90], [20, 30, 300]):
        with pytest.raises(OpjouleError, match="missing samples"):
            run("t_s,p_w", "2", np.delete(np.arange(401), lost) / 100)


def test_monsoons_packets_are_in_seconds_and_a_lost_one_is_a_gap(run):
    header, times = "Time(ms),Main(mA),Main Voltage(V),", np.repeat(np.arange(3, 23) / 100, 50)
    assert joules(run(header, "100,4.0,", times)) == 0.4 * 0.1998
    with pytest.raises(OpjouleError, match=r"missing samples, the first at 0\.0998 s"):
        run(header, "100,4.0,", times[times != 0.13])


def test_a_given_rate_checks_the_times(run):
    assert run("t_s,p_w", "2", rate=10).warnings == []
    with pytest.raises(OpjouleError, match="unlike --rate 10"):
        run("t_ms,p_w", "2", rate=10)


def test_implausible_figures_draw_warnings(run):
    assert codes(run("t_s,i_a", "5", voltage=330)) == ["implausible_power"]


@pytest.mark.parametrize(
    "form",
    ["%Y%m%d_%H%M%S.%f", "%Y-%m-%d_%H-%M-%S.%f", "%Y%m%d%H%M%S", "%Y-%m-%d %H:%M:%S.%f CET"],
)
def test_dates_with_no_colons_or_with_a_named_zone_pass_midnight(run, form):
    start = datetime(2025, 1, 31, 23, 59, 55)
    result = run("time,p_w", lambda t: f"{start + timedelta(seconds=t):{form}},2", range(11))
    assert (joules(result), result.warnings) == (20, [])


@pytest.mark.parametrize("form", ["2025020{}", '"Feb {}, 2025"', "February {} 2025"])
def test_another_day_is_a_gap_however_its_column_spells_it(run, form):
    def row(t):
        return f"{form.format(1 + (t > 4))},10:00:{t:02},2"

    assert run("day,time,p_w", row, range(9), window=(0, 4)).warnings[0].fields["gap_s"] == 86_401


def test_a_column_of_units_scales_each_row(run):
    result = run("t_s,current,unit", lambda t: f"{t},{('400,mA', '0.4,A')[t > 5]}", voltage=5)
    assert (joules(result), result.warnings) == (20, [])


def test_a_dash_is_a_quantity_that_waits_its_turn(run):
    assert joules(run("t_s,U (V),I (A)", lambda t: (f"{t},5,-", f"{t},-,0.4")[tick(t) % 2])) == 20


def test_power_is_held_against_the_current_and_a_given_voltage(run):
    assert joules(run("t_s,i_ma,p_mw", "400,2000", voltage=5)) == 20
    with pytest.raises(OpjouleError, match=r"gives 2\.00 W"):
        run("t_s,i_ma,p_mw", "400,250", voltage=5)


def test_devices_that_draw_alike_are_still_not_blended(run):
    def row(t):
        return f"{t},0,2\n{t},1,2.1"

    with pytest.raises(OpjouleError, match="--where index=0"):
        run("t_s,index,p_w", row)
    assert joules(run("t_s,index,p_w", row, where={"index": "0"})) == 20


@pytest.mark.parametrize("last", ["4.000", "4.000e-0", "4.0" + "\0" * 40])
def test_a_torn_exponent_and_a_cards_padding_are_no_readings(run, last):
    times = np.arange(1000) / 100
    result = run("t_s,i_a", "4.000e-01", times, end=f"\n10.0,{last}", voltage=5)
    assert (joules(result), codes(result)) == (19.98, ["cut_short"])


def test_a_supply_that_leaps_breaks_its_window(run):
    def row(t):
        return f"{t},{'32.764,-0.1' if 3 < t < 4 else '5,400'}"

    result = run("t_s,bus_V,i_ma", row, window=[(0, 3), (3, 5)])
    assert [window.status for window in result.windows] == ["ok", "broken"]


def test_a_few_huge_readings_draw_a_warning(run):
    result = run("t_s,p_w", lambda t: f"{t},{8388.607 if t in (4, 7) else 0.25}")
    assert codes(result)[0] == "spikes_kept"


@pytest.mark.parametrize("heading", ["terminal", "pin", "max_freq"])
def test_channels_stop_under_a_heading_like_a_pins_or_a_spreads(run, heading):
    with pytest.raises(OpjouleError, match=f"--where {heading}=A0"):
        run(f"t_s,{heading},p_w", lambda t: f"{t},{('A0,1', 'A1,3')[tick(t) % 2]}")


@pytest.mark.parametrize(("heading", "labels"), [("node", "01"), ("run", "12")])
def test_a_value_that_moves_once_stops_the_windows_that_span_it(run, heading, labels):
    def row(t):
        return f"{t},{labels[t > 5]},{1 + 2 * (t > 5)}"

    assert joules(run(f"t_s,{heading},p_w", row, window=(5, 10), idle=(0, 5))) == 15
    with pytest.raises(OpjouleError, match=f"--pool {heading}"):
        run(f"t_s,{heading},p_w", row, window=[(0, 4), (6, 10)])
