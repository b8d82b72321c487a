import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opjoule.common.errors import OpjouleError
from opjoule.traces.integration import energy_j, net_energy_j
from opjoule.traces.trace import Trace

STEPS = Trace(10.0, np.array([11.0, 13.0, 14.0]), np.array([2.0, 5.0, 3.0]))


@pytest.mark.parametrize(
    ("window", "expected_j"), [((10, 14), 15), ((10.5, 13.25), 11.75), ((11.5, 12), 2.5)]
)
def test_a_sample_is_the_mean_of_the_interval_that_ends_there(window, expected_j):
    assert energy_j(STEPS, *window) == expected_j


@given(st.integers(0, 1000), st.floats(0.01, 0.99))
def test_energy_adds_up_wherever_a_window_is_cut(seed, share):
    random = np.random.default_rng(seed)
    steps_s, power_w = random.uniform(0.1, 2, (2, 20))
    trace = Trace(0.0, steps_s.cumsum(), power_w)
    cut_s = share * trace.end_s
    parts_j = energy_j(trace, 0, cut_s) + energy_j(trace, cut_s, trace.end_s)
    assert parts_j == pytest.approx(steps_s @ power_w)


def test_a_long_trace_loses_nothing_between_blocks():
    count = 200_000
    trace = Trace(0.0, np.arange(1.0, count + 1), np.arange(1.0, count + 1))
    assert energy_j(trace, 0, count) == count * (count + 1) / 2


@pytest.mark.parametrize("window", [(9.9, 12), (12, 14.1), (12, 12), (13, 12), (np.nan, 12)])
def test_a_window_that_the_trace_does_not_cover_is_refused(window):
    with pytest.raises(OpjouleError, match=r"outside the trace|must end after"):
        energy_j(STEPS, *window)


def test_a_missing_sample_spoils_only_the_windows_that_hold_it():
    trace = Trace(0.0, np.arange(1, 6) * 0.1, np.array([1, 1, 1, np.nan, 1]))
    assert energy_j(trace, 0, 0.3) == pytest.approx(0.3)
    assert energy_j(trace, 0.4, 0.5) == pytest.approx(0.1)
    with pytest.raises(OpjouleError, match=r"missing samples, the first at 0\.3 s"):
        energy_j(trace, 0, 0.31)


@pytest.mark.parametrize("times_s", [[2, 1], [-1, 1], [1, np.nan]])
def test_a_trace_cannot_go_backwards(times_s):
    with pytest.raises(OpjouleError, match="go backwards"):
        Trace(0.0, np.array(times_s, dtype=float), np.ones(2))


@given(st.floats(-0.01, 0.01), st.integers(1, 9), st.integers(21, 39))
def test_linear_drift_cancels_with_unequal_idle_windows(drift_w_per_s, before_s, after_s):
    time_s = np.arange(1.0, 41)
    power_w = 2 + drift_w_per_s * (time_s - 0.5) + 0.3 * ((time_s > 10) & (time_s <= 20))
    idles = [(after_s, 40), (0, before_s)]
    assert net_energy_j(Trace(0.0, time_s, power_w), (10, 20), idles) == pytest.approx(3)


def test_one_idle_window_is_taken_as_it_is():
    assert net_energy_j(STEPS, (11, 13), [(10, 11)]) == 6


def test_idle_may_not_overlap_the_work():
    with pytest.raises(OpjouleError, match="overlaps"):
        net_energy_j(STEPS, (11, 13), [(10, 11.5)])
