from datetime import datetime, timedelta

import numpy as np
import pytest

from opjoule.common.errors import OpjouleError
from opjoule.tabular import table as user_table
from opjoule.traces.formats import read_export
from opjoule.traces.formats.headings import meaning_of
from opjoule.traces.summary import summarise
from tests.traces.exports import GROSS_J, NET_J, csv_lines, joulescope_lines, ppk2_lines, save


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
}


def check_known_answer(export):
    summary = summarise(export, [(2, 12), (26, 36)], [(0, 2), (12, 14), (36, 38)], 100)
    assert (summary.gross_energy_j, summary.energy_j) == pytest.approx((GROSS_J, NET_J))


@pytest.mark.parametrize("lines", TRACES.values(), ids=TRACES)
def test_each_kind_of_csv_gives_the_known_answer(tmp_path, monkeypatch, lines):
    monkeypatch.setattr(user_table, "_CHUNK_ROWS", 50)
    export = read_export(save(tmp_path, lines))
    check_known_answer(export)
    assert export.warnings == []


def test_ppk2_needs_a_voltage(tmp_path):
    path = save(tmp_path, ppk2_lines())
    with pytest.raises(OpjouleError, match="--voltage"):
        read_export(path)
    check_known_answer(read_export(path, voltage_v=2.5))


@pytest.mark.parametrize(
    ("heading", "expected"),
    [
        ("Current (µA)", ("current", 1e-6)),
        ("I[μA]", ("current", 1e-6)),
        ("Main current (A) - Arc", ("current", 1)),
        ("Main Avg Power (mW)", ("power", 1e-3)),
        ("PowerMW", ("power", 1e-3)),
        ("Time in microseconds", ("time", 1e-6)),
        ("Elapsed (min)", ("time", 60)),
        ("U / mV", ("voltage", 1e-3)),
        ("Elapsed time", ("time", None)),
        ("current_mA_avg", ("current", 1e-3)),
        ("time_ms_since_boot", ("time", 1e-3)),
        ("mW power", ("power", 1e-3)),
        ("ms_time", ("time", 1e-3)),
        ("min time", ("time", None)),
        ("Current A raw", None),
        ("time_min_temperature", None),
        ("Power (dBm)", None),
        ("Power factor", None),
        ("Energy (mWh)", None),
        ("Current (mAh)", None),
    ],
)
def test_headings(heading, expected):
    meaning = meaning_of(heading)
    assert (meaning and (meaning.quantity, meaning.scale)) == expected


def test_a_guessed_unit_and_an_unused_voltage_are_reported(tmp_path):
    export = read_export(save(tmp_path, ["time,power", *plain_lines()[1:]]), voltage_v=3)
    check_known_answer(export)
    assert "--voltage is unused" in export.warnings[0]
    assert "'time' is read in s and 'power' is read in W" in export.warnings[1]


def test_the_user_chooses_between_columns(tmp_path):
    lines = csv_lines("t (s),CPU power (W),Board power (W),A", lambda t, p, _: f"{t},9,{p},{p}")
    path = save(tmp_path, lines)
    with pytest.raises(OpjouleError, match=r"several columns of power.*--column power=NAME"):
        read_export(path)
    check_known_answer(read_export(path, columns={"power": "Board Power (W)"}))
    check_known_answer(read_export(path, columns={"power": "a"}))
    with pytest.raises(OpjouleError, match="holds time"):
        read_export(path, columns={"power": "t (s)"})


@pytest.mark.parametrize(
    ("line_12", "warning"),
    [
        ([], "A gap of 1 s at 4.5 s"),
        (["?,0.3"], "no time on line 12"),
        (["5.0,"], "no reading on line 12"),
        (["5.0,nan"], "no reading on line 12"),
        (["5.0,inf"], "no reading on line 12"),
        (["5.0,OVER"], "no reading on line 12"),
        (["5.0,+9.90000000E+37"], "no reading on line 12"),
        (["5.0,-9.9E37"], "no reading on line 12"),
        (["5.0,0.3 ?W"], "no reading on line 12"),
    ],
)
def test_a_lost_sample_breaks_its_window_and_no_other(tmp_path, line_12, warning):
    lines = plain_lines()
    lines[11:12] = line_12
    export = read_export(save(tmp_path, lines))
    assert warning in export.warnings[0]
    summary = summarise(export, [(2, 12), (14, 24)])
    assert [window.total_j for window in summary.windows] == [None, pytest.approx(3)]
    with pytest.raises(OpjouleError, match="No window gives an energy"):
        summarise(export)
    with pytest.raises(OpjouleError, match="missing samples"):
        summarise(export, [(14, 24)], idles=[(4, 6)])


def test_the_user_may_allow_a_gap(tmp_path):
    lines = joulescope_lines()
    del lines[11:20]
    path = save(tmp_path, lines)
    assert "--max-gap" in read_export(path).warnings[0]
    check_known_answer(read_export(path, max_gap_s=5))


def test_a_late_logger_has_no_gaps_until_it_stalls(tmp_path):
    steps_s = np.random.default_rng(0).uniform(0.05, 0.25, 200)
    for stall_s, gaps in [(0.3, 0), (3, 1)]:
        steps_s[100] = stall_s
        lines = ["t_s,p_w", *(f"{time_s},2" for time_s in steps_s.cumsum())]
        assert np.isnan(read_export(save(tmp_path, lines)).trace.power_w).sum() == gaps


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([*plain_lines()[:51], "1.0,0.1"], r"line 52: time goes back by 23\.5 s"),
        (csv_lines("t_s,p_w", lambda t, p, _: f"{t // 30},{p}"), "stands still on line 3 and 74"),
        (joulescope_lines(lambda t: 2 * t), "stretched against its times"),
        (csv_lines("time,p_w", lambda t, p, _: f"{1.7e12 + t * 1e3},{p}"), "may not be seconds"),
        (csv_lines("time,p_w", lambda t, p, _: f"{45_720 + t / 86_400},{p}"), "may not be seconds"),
        (["t_s,p_w", "n/a,1", "1,1", "2,1"], "line 2: the first reading has no time"),
        (["time,p_w", "23:59:59,1", "00:00:00,1"], "if it passes midnight"),
        (csv_lines("t_s,p_w", lambda t, p, _: f"{t},{-p}"), "right way round"),
        (["t_s,p_w"], "fewer than two rows"),
        (["t_s,p_w", "1/2/25 9:00,1", "1/2/25 9:01,1"], "A time is a bare number"),
        (["0,1", "1,1"], "needs a line with a time"),
    ],
)
def test_a_trace_that_cannot_be_trusted_is_refused(tmp_path, monkeypatch, lines, message):
    monkeypatch.setattr(user_table, "_CHUNK_ROWS", 50)
    with pytest.raises(OpjouleError, match=message):
        summarise(read_export(save(tmp_path, lines)))
