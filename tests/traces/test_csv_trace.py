from datetime import datetime, timedelta

import numpy as np
import pytest

from opjoule import integrate
from opjoule.common.errors import OpjouleError
from opjoule.tabular import table as user_table
from tests.traces.exports import GROSS_J, NET_J, codes, csv_lines, joulescope_lines, save


def plain_lines():
    return csv_lines("time_s,power_w", lambda t, p, _: f"{t},{p}")


def american_date(time_s):
    moment = datetime(2025, 3, 4, 11, 59, 50) + timedelta(seconds=time_s)
    return f"{moment:%m/%d/%Y %I:%M:%S.%f %p}"


def with_units_below():
    header, *rows = csv_lines("Time,Power", lambda t, p, _: f"{t * 1e3},{p * 1e3}")
    return [header, "ms,[mW]", *rows]


TRACES = {
    "plain": plain_lines(),
    "Joulescope statistics": joulescope_lines(),
    "Joulescope in UTC": joulescope_lines(lambda t: f"20250131T1305{t:04.1f}Z"),
    "Joulescope waveform": csv_lines(
        "# time,JS220-000415.i,JS220-000415.v", lambda t, p, _: f"{t:.18e},{p / 4:.18e},4.0e+00"
    ),
    "INA226 sketch": csv_lines(
        "millis,shunt_mV,busVoltage_V,Current_mA", lambda t, p, _: f"{t * 1e3:.0f},1,5,{p * 200}"
    ),
    "German spreadsheet": [
        "Messung vom Montag",
        *csv_lines(
            "Zeit [s];Strom [mA];Spannung [V]",
            lambda t, p, _: f"{t};{p * 400};2.5".replace(".", ","),
        ),
        ";;",
        "Ende der Messung",
    ],
    "Unix time": csv_lines(
        "timestamp (s),P/mW", lambda t, p, _: f"{1_700_000_000.123 + t:.3f},{p * 1e3}", 0.1
    ),
    "dates": csv_lines("Time,Watts", lambda t, p, _: f"2025-01-31 13:05:{t:04.1f}+01:00,{p}"),
    "time of day": csv_lines("Time\tPower (W)", lambda t, p, _: f"9:05:{t:04.1f}\t{p}"),
    "American dates past noon": csv_lines(
        "Time,Power (W)",
        lambda t, p, _: f"{american_date(t)},{p}",
    ),
    "Excel's minutes": csv_lines("Time,Power (W)", lambda t, p, _: f"05:{t:04.1f},{p}"),
    "bench supply": csv_lines(
        "Time (s),Power limit (W),Set voltage (V),Voltage (V),Max current (A),Current (A)",
        lambda t, p, _: f"{t},9,6,5,2,{p / 5}",
    ),
    "spreadsheet days": csv_lines("Time (days),p_w", lambda t, p, _: f"{45_720 + t / 86_400},{p}"),
    "quoted Joulescope": ['"' + line.replace(",", '","') + '"' for line in joulescope_lines()],
    "units in a second row": with_units_below(),
    "no header": csv_lines("# started", lambda t, p, _: f"{t * 1e3:g} ms, {p * 1e3:g} mW"),
    "no header, with dates": csv_lines("", lambda t, p, _: f"2026/02/03 10:00:{t:04.1f};{p} W"),
    "rows that resemble a header": [
        "Count,77",
        *csv_lines("N,Reading,Unit,Filter,Time", lambda t, p, _: f"1,{p},Watt,T,9:30:{t:04.1f}"),
    ],
    "tabs and three decimals": csv_lines(
        "t (ms)\tI (mA)\tU (V)", lambda t, p, _: f"{t * 1e3:.0f}\t{p * 400:.3f}\t2.500"
    ),
    "semicolons and three decimals": csv_lines(
        "t (ms);P (mW)", lambda t, p, _: f"{t * 1e3:.0f};{p * 1e3:.3f}".replace(".", ",")
    ),
}


def check_known_answer(path, **options):
    spans = {"window": [(2, 12), (26, 36)], "idle": [(0, 2), (12, 14), (36, 38)]}
    result = integrate(path, inferences=100, **spans, **options)
    assert (result.gross_energy_j, result.energy_j) == pytest.approx((GROSS_J, NET_J))
    return result


@pytest.mark.parametrize("lines", TRACES.values(), ids=TRACES)
def test_each_kind_of_csv_gives_the_known_answer(tmp_path, monkeypatch, lines):
    monkeypatch.setattr(user_table, "_CHUNK_ROWS", 50)
    assert check_known_answer(save(tmp_path, lines)).warnings == []


def test_current_needs_a_voltage_and_power_does_not(tmp_path):
    path = save(tmp_path, csv_lines("t_s,i_a", lambda t, p, _: f"{t},{p / 2.5}"))
    with pytest.raises(OpjouleError, match="--voltage"):
        integrate(path)
    check_known_answer(path, voltage=2.5)
    assert codes(check_known_answer(save(tmp_path, plain_lines()), voltage=3)) == ["unused_flag"]


def test_no_unit_is_ever_assumed(tmp_path):
    path = save(tmp_path, csv_lines("time,current", lambda t, p, _: f"{t * 1e3},{p * 400}"))
    with pytest.raises(OpjouleError, match=r"--unit time=\w+ --unit current="):
        integrate(path, voltage=2.5)
    check_known_answer(path, voltage=2.5, unit={"time": "ms", "current": "mA"})


def test_with_no_header_columns_go_by_number_and_no_row_is_lost(tmp_path):
    path = save(tmp_path, plain_lines()[1:])
    with pytest.raises(OpjouleError, match=r"called 1 to 2.*--column time="):
        integrate(path)
    flags = {"column": {"time": 1, "power": 2}, "unit": {"time": "s", "power": "W"}}
    assert check_known_answer(path, **flags).duration_s == 38


def test_the_user_chooses_between_columns(tmp_path):
    lines = csv_lines("t (s),CPU power (W),Board power (W),x", lambda t, p, _: f"{t},9,{p},{p}")
    path = save(tmp_path, lines)
    with pytest.raises(OpjouleError, match=r"several columns of power.*--column power="):
        integrate(path)
    check_known_answer(path, column={"power": "Board Power (W)"})
    check_known_answer(path, column={"power": "X"}, unit={"power": "W"})
    with pytest.raises(OpjouleError, match="cannot be read as one of power"):
        integrate(path, column={"time": "t (s)", "power": "t (s)"})


@pytest.mark.parametrize(
    ("line_12", "code"),
    [
        ([], "gap"),
        (["?,0.3"], "no_time"),
        *(([f"5.0,{cell}"], "no_reading") for cell in ["", "inf", "OVER", "-9.9E37", "0.3 ?W"]),
    ],
)
def test_a_lost_sample_breaks_its_window_and_no_other(tmp_path, line_12, code):
    lines = plain_lines()
    lines[11:12] = line_12
    result = integrate(path := save(tmp_path, lines), window=[(2, 12), (14, 24)])
    assert (codes(result)[0], result.warnings[0].fields.get("line", 12)) == (code, 12)
    assert [window.total_j for window in result.windows] == [None, pytest.approx(3)]
    with pytest.raises(OpjouleError, match="missing samples"):
        integrate(path, window=(14, 24), idle=(4, 6))


def test_the_user_may_allow_a_gap(tmp_path):
    lines = joulescope_lines()
    del lines[11:20]
    with pytest.raises(OpjouleError, match="No window gives an energy"):
        integrate(path := save(tmp_path, lines))
    check_known_answer(path, max_gap=5)


def test_a_late_logger_has_no_gaps_until_it_stalls(tmp_path):
    steps_s = np.random.default_rng(0).uniform(0.05, 0.25, 200)
    for stall_s, expected in [(0.3, []), (3, ["gap"])]:
        steps_s[100] = stall_s
        lines = ["t_s,p_w", *(f"{time_s},2" for time_s in steps_s.cumsum())]
        assert codes(integrate(save(tmp_path, lines), window=(0, 5))) == expected


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([*plain_lines()[:51], "1.0,0.1"], r"line 52: time goes back by 23\.5 s"),
        (csv_lines("t_s,p_w", lambda t, p, _: f"{t // 30},{p}"), "too few different times"),
        (joulescope_lines(lambda t: 2 * t), "stretched against its times"),
        (csv_lines("time,p_w", lambda t, p, _: f"{1.7e12 + t * 1e3},{p}"), "--unit time="),
        (csv_lines("time,p_w", lambda t, p, _: f"{45_720 + t / 86_400},{p}"), "--unit time="),
        (["t_s,p_w", "n/a,1", "1,1", "2,1"], "line 2: the first reading has no time"),
        (["time,p_w", "23:59:59,1", "00:00:00,1"], "if it passes midnight"),
        (csv_lines("t_s,p_w", lambda t, p, _: f"{t},{-p}"), "right way round"),
        (["t_s,p_w"], "too few different times"),
        (["t_s,p_w", "1/2/25 9:00,1", "1/2/25 9:01,1"], "A time is a number"),
        (["0,1", "1,1"], "--column time="),
        (["t_s\tp_mw", "0\t950", "1\t2.500", "2\t950"], "may mean 2.5 or 2500"),
    ],
)
def test_a_trace_that_cannot_be_trusted_is_refused(tmp_path, monkeypatch, lines, message):
    monkeypatch.setattr(user_table, "_CHUNK_ROWS", 50)
    with pytest.raises(OpjouleError, match=message):
        integrate(save(tmp_path, lines))
