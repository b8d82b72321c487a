"""The rules at their thresholds, and the trial's parts that the simulated Pi does not reach."""

from dataclasses import replace

import numpy as np
import pytest

from opjoule.bench.interfaces import BoardState, Deployment, Samples, Window
from opjoule.bench.rigs import resolve_rig
from opjoule.bench.thresholds import Validity
from opjoule.campaign import validity
from opjoule.campaign.measure import open_rig
from opjoule.campaign.recording import evaluate
from opjoule.campaign.trial import TrialRunner
from opjoule.campaign.workloads import frozen_workloads
from tests.bench.rigs import host_of

RULES, PI = Validity(), resolve_rig("pi4")
TIME_S = np.arange(2400) * 0.01
POWER_W = 3 + 1e-3 * (-1) ** np.arange(2400)


def reasons(faults):
    return [fault.reason for fault in faults]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ([0x50000, 0x50000, 0x50000], []),
        ([0x50000, 0, 0], []),
        ([0, 0x10000, 0x10000], ["under_voltage"]),
        ([0x80000, 0x80008, 0x80000], ["throttling"]),
        ([0, None, 0], ["board_unread"]),
    ],
)
def test_only_what_happened_during_the_trial_counts(words, expected):
    states = [BoardState(50, 1.8e9, word, "performance") for word in words]
    assert reasons(validity.board_faults(PI.board.open(host_of(PI)), states, PI, RULES)) == expected


@pytest.mark.parametrize(
    ("lost", "expected"),
    [(np.s_[5:13], []), (np.s_[5:16], ["gaps"]), (np.s_[5::60], []), (np.s_[5::40], ["gaps"])],
)
def test_one_long_gap_or_many_short_ones(lost, expected):
    samples = Samples(np.delete(TIME_S, lost), np.delete(POWER_W, lost))
    assert reasons(validity.sample_faults(samples, 0.01, PI, RULES)) == expected


@pytest.mark.parametrize(("length", "expected"), [(390, []), (410, ["stuck"])])
def test_a_reading_that_sticks_for_part_of_the_trial(length, expected):
    samples = Samples(TIME_S, np.where(np.arange(2400) < 2400 - length, POWER_W, 3.5))
    assert reasons(validity.sample_faults(samples, 0.01, PI, RULES)) == expected


@pytest.mark.parametrize(
    ("amperes", "volts", "expected"),
    [(0.6, 4.5, "under_voltage"), (0.6, 0.01, "no_power"), (0.001, 5, "no_power")],
)
def test_what_the_meter_sees_of_the_supply(amperes, volts, expected):
    current_a, voltage_v = amperes * POWER_W / 3, np.full(2400, volts)
    samples = Samples(TIME_S, current_a * voltage_v, voltage_v, current_a, full_scale_a=40.96)
    assert reasons(validity.sample_faults(samples, 0.01, PI, RULES))[0] == expected


def test_outputs_that_are_not_numbers_or_not_exact_enough():
    reference = np.array([[10, -20]], np.int8)
    assert not reasons(validity.output_faults(reference + 1, reference, "litert", RULES))
    assert reasons(validity.output_faults(reference + 1, reference, "tflm", RULES))
    assert reasons(validity.output_faults(np.array([[np.nan]]), np.ones((1, 1)), "litert", RULES))


def test_the_marker_places_a_window_that_the_host_timed_late():
    active = (TIME_S > 7) & (TIME_S <= 17)
    samples = Samples(
        TIME_S, POWER_W + active, marker=active.astype(np.uint8), edge_age_s=np.full(2400, 0.009)
    )
    windows = {
        "idle_before": Window(1, 6),
        "active": Window(7.3, 17.3, own_s=10, marked=True),
        "idle_after": Window(18, 23),
    }
    recording = evaluate(samples, windows, 0.01, PI, RULES)
    assert recording.row["net_power_w"] == pytest.approx(1, abs=1e-3)
    assert recording.marked_s == pytest.approx(10) and not recording.faults
    unwired = replace(samples, marker=np.zeros(2400, np.uint8))
    assert reasons(evaluate(unwired, windows, 0.01, PI, RULES).faults) == ["no_marker"]


class ScriptedTarget:
    runtime = "none"

    def __init__(self, warm_s, later_s=None, own_clock_rate=1.0):
        self._warm_s, self._later_s, self._rate = warm_s, later_s or warm_s, own_clock_rate
        self._spent_s = 0.0

    def load(self, path, inputs):
        return Deployment(examples=120)

    def infer(self, inferences, examples):
        seconds = inferences * (self._warm_s if self._spent_s < 0.5 else self._later_s)
        self._spent_s += seconds
        return Window(0, seconds, own_s=seconds * self._rate)


def scripted_trial(freeze, target):
    with open_rig(
        resolve_rig("host", {"window_s": 10, "target": "own"}), 0, target=target
    ) as parts:
        return TrialRunner(parts, RULES).trial(frozen_workloads(freeze, ["int8"])[0]).row


@pytest.mark.parametrize(
    ("latency_s", "inferences", "examples"), [(0.01, 1080, 120), (0.2, 53, 53), (3, 10, 10)]
)
def test_whole_passes_where_one_fits_and_else_the_first_examples(
    freeze, latency_s, inferences, examples
):
    row = scripted_trial(freeze, ScriptedTarget(latency_s))
    assert (row["inferences"], row["examples"]) == (inferences, examples)


def test_a_window_that_falls_short_is_run_again_longer(freeze):
    row = scripted_trial(freeze, ScriptedTarget(0.01, later_s=0.005))
    assert row["status"] == "ok" and row["active_s"] >= 10
    assert row["latency_s"] == pytest.approx(0.005)


def test_clocks_that_disagree_spoil_the_trial(freeze):
    row = scripted_trial(freeze, ScriptedTarget(0.01, own_clock_rate=1.03))
    assert row["reason"] == "clocks_disagree" and "latency_s" not in row


def test_a_sleeping_microcontroller_is_a_reading_once_the_rig_says_so():
    current_a = 80e-6 + 1e-7 * (-1) ** np.arange(500)
    asleep = Samples(np.arange(500) / 100, 5 * current_a, np.full(500, 5), current_a, 1.0)
    (fault,) = validity.shunt_faults(asleep, resolve_rig("esp32s3"))
    assert "min_idle_a" in fault.detail
    rig = resolve_rig("esp32s3", {"min_idle_a": 0})
    assert not [
        *validity.sample_faults(asleep, 0.01, rig, RULES),
        *validity.shunt_faults(asleep, rig),
    ]


def test_a_window_is_sized_by_whole_passes_where_the_work_varies(freeze):
    """On any rig with mean timing. Sized by its first example, this window would last hours."""

    class Branching(ScriptedTarget):
        def infer(self, inferences, examples):
            passes, rest = divmod(inferences, examples)
            return Window(0, passes * sum(costs_s[:examples]) + sum(costs_s[:rest]))

    costs_s = [1e-6] * 110 + [0.2] * 10
    workload = frozen_workloads(freeze, ["int8"])[0]
    branching = replace(workload, profile=workload.profile._replace(operator_names={"IF"}))
    rig = resolve_rig("host", {"window_s": 10, "target": "own"})
    with open_rig(rig, 0, target=Branching(0)) as instruments:
        row = TrialRunner(instruments, RULES).trial(branching).row
    assert row["latency_s"] == pytest.approx(np.mean(costs_s)) and 10 <= row["active_s"] < 13


@pytest.mark.parametrize("step_a", [1.25e-3, 1e-7])
@pytest.mark.parametrize("frozen", [np.s_[:0], np.s_[700:1000], np.s_[1200:1300]])
def test_a_meter_that_freezes_briefly_at_a_plausible_value_breaks_its_trial(step_a, frozen):
    """The first freeze holds the idle reading over three tenths of the active window."""
    true_a = 0.55 + 0.16 * ((TIME_S > 7) & (TIME_S <= 17))
    current_a = np.round(np.random.default_rng(0).normal(true_a, 0.005) / step_a) * step_a
    current_a[frozen] = np.median(current_a[:700] if frozen.start == 700 else current_a[800:1600])
    samples = Samples(TIME_S, 5 * current_a, np.full(2400, 5.0), current_a, 40.0)
    windows = {"idle_before": Window(1, 6), "active": Window(7, 17), "idle_after": Window(18, 23)}
    found = reasons(evaluate(samples, windows, 0.01, PI, RULES).faults)
    assert found == ["stuck"] * bool(frozen.stop)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [({}, ["wrong_shunt"]), ({"shunt_ohm": 0.002}, []), ({"max_idle_a": 1}, [])],
)
def test_an_ina226s_shunt_is_not_guessed_where_no_idle_range_would_show_it(changes, expected):
    idle = Samples(TIME_S, POWER_W, current_a=POWER_W / 5)
    rig = resolve_rig("host", {"meter": "ina226"}, changes)
    assert reasons(validity.shunt_faults(idle, rig)) == expected
