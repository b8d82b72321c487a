import pytest
from hypothesis import given
from hypothesis import strategies as st

from opjoule.common.units import si_text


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
