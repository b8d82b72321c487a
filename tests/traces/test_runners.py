import json
import math

import pytest

from opjoule import integrate
from opjoule.common.errors import OpjouleError
from tests.traces.exports import GROSS_J, NET_J, energyrunner, runner_trial


def test_energyrunner_gives_its_windows_and_counts(tmp_path):
    summary = integrate(energyrunner(tmp_path), idle=[(0, 2), (36, 38)])
    assert [window.total_j for window in summary.windows] == pytest.approx([3, 3, 3])
    assert (summary.gross_energy_j, summary.energy_j) == pytest.approx((GROSS_J, NET_J))
    assert summary.latency_s == pytest.approx(0.1)
    assert summary.warnings == []


def test_energyrunner_without_its_log_needs_a_count(tmp_path):
    path = energyrunner(tmp_path, log=False)
    assert integrate(path).gross_energy_j is None
    assert integrate(path, inferences=100).gross_energy_j == pytest.approx(GROSS_J)


def test_energyrunner_without_timestamps_is_one_window(tmp_path):
    path = energyrunner(tmp_path)
    (tmp_path / "trace1-timestamps.json").unlink()
    result = integrate(path)
    assert [window.total_j for window in result.windows] == pytest.approx([9.8])
    assert result.warnings[0].code == "no_timestamps"


@pytest.mark.parametrize(
    ("stretch", "log"), [(2, False), (4 / 3, False), (0.9, False), (2, True), (1.05, True)]
)
def test_a_trace_stretched_against_its_timestamps_is_refused(tmp_path, stretch, log):
    with pytest.raises(OpjouleError, match="stretched or cut short"):
        integrate(energyrunner(tmp_path, stretch, log=log))


@pytest.mark.parametrize(
    ("stamps_s", "message"),
    [
        ([0, 2, 12, 24, 26, 36], "has 6 timestamps"),
        ([0, 2, 12, 26, 36], "marks 2 windows, but log.txt has 3"),
        ([0, 12, 2], "go backwards"),
        ({"a": 1}, "not a JSON list"),
    ],
)
def test_timestamps_that_cannot_be_paired_are_refused(tmp_path, stamps_s, message):
    with pytest.raises(OpjouleError, match=message):
        integrate(energyrunner(tmp_path, stamps_s=stamps_s))


def test_a_window_that_disagrees_with_the_host_is_broken(tmp_path):
    summary = integrate(energyrunner(tmp_path, stamps_s=[0, 2, 12, 15, 24, 26, 36]))
    assert [window.status for window in summary.windows] == ["ok", "broken", "ok"]
    assert "log.txt says 10.020 s" in summary.windows[1].reason


def test_a_cut_binary_is_refused(tmp_path):
    path = energyrunner(tmp_path)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(OpjouleError, match="cut short"):
        integrate(path)


def summarise_results(folder, content):
    path = folder / "results.json"
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return integrate(path)


def test_runner_trials_are_laid_end_to_end(tmp_path):
    summary = summarise_results(tmp_path, [runner_trial(), runner_trial()])
    assert [(window.start_s, window.end_s) for window in summary.windows] == [(1, 11), (13, 23)]
    assert summary.gross_energy_j == pytest.approx(GROSS_J)


def test_a_missing_sample_outside_the_window_does_no_harm(tmp_path):
    trial = runner_trial()
    trial["power"]["samples"][999] = trial["power"]["samples"][11_000] = math.nan
    assert summarise_results(tmp_path, trial).gross_energy_j == pytest.approx(GROSS_J)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"samples": [1.0] * 5000 + [math.nan] + [1.0] * 7000}, "missing samples"),
        ({"samples": [1.0] * 5000 + [None] + [1.0] * 7000}, "missing samples"),
        ({"samples": [0] * 12_000}, "holds 0 J"),
        ({"samples": [1.0] * 9000}, "and it has 9000"),
        ({"timestamps": [["00", 1000], ["01", 1230]]}, "too short"),
        ({"timestamps": [["00", 1000], ["02", 11_000]]}, "timestamp was lost"),
        ({"timestamps": []}, "fewer than two"),
    ],
)
def test_a_broken_trial_is_named_and_kept_out_of_the_median(tmp_path, change, reason):
    broken = runner_trial()
    broken["power"].update(change)
    summary = summarise_results(tmp_path, [broken, runner_trial()])
    assert (summary.windows[0].status, summary.windows[0].total_j) == ("broken", None)
    assert reason in summary.windows[0].reason
    assert summary.gross_energy_j == pytest.approx(GROSS_J)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[{"infer": {}, "mode": "p"}]', "trial 0 has no usable `power`"),
        ('[{"power": {"samples": [[1]], "timestamps": []}}]', "`power.samples`"),
        ('[{"power": {"samples": [], "timestamps": []}}]', "No window gives an energy"),
        ("[0.1, 2.5]", "trace1-energy.bin"),
        ("[]", "energy mode"),
        ('[{"power": ', "not UTF-8 JSON"),
    ],
)
def test_other_json_is_explained(tmp_path, content, message):
    with pytest.raises(OpjouleError, match=message):
        summarise_results(tmp_path, content)
