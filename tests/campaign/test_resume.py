import resource
import time

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opjoule.campaign.plan import make_schedule
from opjoule.campaign.run import remaining
from opjoule.records.campaign import open_campaign
from tests.bench.rigs import SHORT_SIM, start_opjoule, wait_until_started


def sim_command(freeze, out, repetitions):
    place = ["--freeze", freeze.folder, "--out", out, "--repetitions", repetitions]
    return ["measure", "--rig", "sim-pi4", *place, *SHORT_SIM]


def assert_whole(campaign, repetitions):
    assert campaign.finished and len(campaign.shams) == repetitions
    assert len(campaign.trials) == 4 * repetitions
    assert not campaign.trials.duplicated(["repetition", "model", "precision"]).any()
    names = sorted([*campaign.trials.trace, *campaign.shams.trace])
    assert names == sorted(path.name for path in (campaign.folder / "traces").iterdir())


@pytest.mark.slow
def test_a_killed_campaign_keeps_every_trial_and_doubles_none(command, freeze, tmp_path):
    words, kept = sim_command(freeze, tmp_path, 6), []
    for delay_s in (0, 0.4):
        with start_opjoule(*words) as process:
            wait_until_started(process)
            time.sleep(delay_s)
            process.kill()
        kept.append(open_campaign(tmp_path).trials)
        if open_campaign(tmp_path).finished:
            break
    assert command(*words).returncode == 0
    campaign = open_campaign(tmp_path)
    assert_whole(campaign, 6)
    columns = ["model", "started_utc", "energy_j"]
    for trials in kept:
        after = campaign.trials[columns].head(len(trials))
        pd.testing.assert_frame_equal(after, trials[columns], check_dtype=False)


@pytest.mark.slow
def test_a_write_that_fails_loses_nothing(command, freeze, tmp_path):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (6000, 6000))

    words = sim_command(freeze, tmp_path, 6)
    process = start_opjoule(*words, preexec_fn=small_disk, env={"PYTHONDONTWRITEBYTECODE": "1"})
    _, errors = process.communicate()
    assert process.returncode == 1 and "the same command resumes" in errors
    kept = len(open_campaign(tmp_path).trials)
    assert 0 < kept < 24
    assert "Resuming after" in command(*words).stderr
    assert_whole(open_campaign(tmp_path), 6)


@pytest.mark.slow
def test_a_second_campaign_on_a_busy_rig_is_refused(command, freeze, tmp_path):
    words = ["measure", "--rig", "host", freeze.folder / "models/tiny_4.int8.tflite"]
    idling = ["--repetitions", 1000, "--window", 1]
    with start_opjoule(*words, *idling, "--out", tmp_path / "first") as first:
        try:
            wait_until_started(first)
            second = command(*words, "--out", tmp_path / "second")
        finally:
            first.kill()
    assert second.returncode == 1 and "Rig host is busy" in second.stderr
    assert not (tmp_path / "second").exists()


@given(st.lists(st.booleans(), min_size=20, max_size=20), st.integers(0, 3), st.integers(0, 99))
def test_retries_go_to_the_end_until_they_run_out(outcomes, retries, seed):
    (planned,) = make_schedule("abcde", 1, seed)
    ran = []
    while queue := remaining(planned, ran, retries):
        ran.append((queue[0], outcomes[len(ran)]))
    assert [name for name, _ in ran[:5]] == planned and sorted(planned) == list("abcde")
    for name in planned:
        *failed, last = [valid for other, valid in ran if other == name]
        assert not any(failed) and len(failed) <= retries and (last or len(failed) == retries)
