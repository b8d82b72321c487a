import pytest
from hypothesis import given
from hypothesis import strategies as st

from opjoule.common.units import si_text
from opjoule.tabular.units import stated_unit


@pytest.mark.parametrize(
    ("value", "digits", "text"),
    [
        (69.14e-6, 3, "69.1 µJ"),
        (999.7e-6, 3, "1.00 mJ"),
        (1e-3, 3, "1.00 mJ"),
        (-0.25, 3, "-250 mJ"),
        (0.3, 6, "300.000 mJ"),
        (1234567.0, 6, "1,234,570 J"),
        (-0.0, 3, "0 J"),
    ],
)
def test_a_quantity_is_rounded_before_it_gets_its_prefix(value, digits, text):
    assert si_text(value, "J", digits) == text


@given(st.floats(1e-12, 999))
def test_the_text_reads_back_as_the_value(value):
    number, unit = si_text(value, "s").split()
    size = {"s": 1, "ms": 1e-3, "µs": 1e-6, "ns": 1e-9, "ps": 1e-12}[unit]
    assert 1 <= float(number) < 1000
    assert float(number) * size == pytest.approx(value, rel=0.005, abs=0)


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
        ("time_cs", "time", None),
        ("current_mAh", "current", None),
        ("MACs (lakh)", "count", None),
    ],
)
def test_a_stated_unit_is_read_or_known_to_be_unreadable(heading, quantity, scale):
    assert stated_unit(heading, quantity).scale == pytest.approx(scale)


@pytest.mark.parametrize(
    ("heading", "quantity"),
    [("Energy (mean)", "energy"), ("Model B MACs 224", "count"), ("Stromstärke", "current")],
)
def test_a_remark_is_no_unit(heading, quantity):
    assert stated_unit(heading, quantity) is None
