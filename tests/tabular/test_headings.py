import pytest

from opjoule.tabular.headings import TRACE_COLUMNS, Match, match, parse_heading
from opjoule.tabular.units import parse_quantity


@pytest.mark.parametrize(
    ("heading", "quantity", "scale"),
    [
        ("Current（mA）", "current", 1e-3),
        ("Current {mA}", "current", 1e-3),
        ("Energy (kWh)", "energy", 3.6e6),
        ("Energy (net, nJ)", "energy", 1e-9),
        ("Power (CPU) [mW]", "power", 1e-3),
        ("Current (x10 mA)", "current", 0.01),
        ("latency_p50_us", "time", 1e-6),
        ("MACs (x1,000)", "count", 1e3),
        ("MACs/1e6", "count", 1e6),
        ("Params (B)", "count", 1e9),
        ("M MACs", "count", 1e6),
        ("activation_bytes (KiB)", "bytes", 1024),
        ("Size (MB)", "bytes", 1e6),
        ("Current (mA x10)", "current", None),
        ("power_mw_x10", "power", None),
        ("energy_mj (J)", "energy", None),
        ("Energy (J/1000 inferences)", "energy", None),
        ("Energy (&micro;J)", "energy", None),
        ("Current (ľA)", "current", None),
        ("current_mAh", "current", None),
        ("MACs (lakh)", "count", None),
    ],
)
def test_a_stated_unit_is_read_or_known_to_be_unreadable(heading, quantity, scale):
    stated = parse_heading(heading, quantity)
    assert stated.unit and stated.scale == pytest.approx(scale)


@pytest.mark.parametrize(
    ("heading", "quantity"),
    [("Energy (mean)", "energy"), ("Model B MACs 224", "count"), ("Stromstärke", "current")],
)
def test_a_remark_is_no_unit(heading, quantity):
    assert not parse_heading(heading, quantity).unit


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
        *((text, None) for text in ["Current A raw", "time_min_temperature", "Power (dBm)"]),
        *((text, None) for text in ["Power factor", "Energy (mWh)", "Current (mAh)", "time_cs"]),
    ],
)
def test_a_meters_heading_gives_one_quantity_or_none(heading, expected):
    found = [ours for ours in TRACE_COLUMNS if match(heading, ours) >= Match.BY_UNIT]
    assert [(q, parse_heading(heading, q).scale) for q in found] == [expected] * bool(expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("182ms", ("time", 0.182)),
        ("3.9 mJ", ("energy", 0.0039)),
        ("3e-2", ("energy", 0.03)),
        ("3W", None),
        ("-1", None),
    ],
)
def test_a_flags_quantity_is_known_by_its_unit(text, expected):
    assert parse_quantity(text, ("energy", "time")) == expected
