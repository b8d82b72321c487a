"""Several campaigns on one rig: resuming, replicates, top-ups, and parts of a program's own."""

import json
import shutil
import time
from datetime import UTC, datetime

import numpy as np
import pytest

from opjoule import __version__
from opjoule.api.measuring import measure
from opjoule.bench.interfaces import Deployment, Samples, Window
from opjoule.campaign import plan
from opjoule.campaign.selection import extendable
from opjoule.common.errors import OpjouleError
from opjoule.records.campaign import Campaign, open_campaign, open_campaigns
from opjoule.records.freeze import Pair, seal_freeze
from opjoule.records.lock import writing_campaign
from tests.bench.freezes import tiny_freeze
from tests.bench.rigs import quick_host, quick_sim, run_freeze

pytestmark = pytest.mark.slow

PAIR = Pair(task="cifar10", standard="tiny_4", depthwise="tiny_14", mac_difference=0, primary=True)


def int8_freeze(folder, widths, **changes):
    freeze = tiny_freeze(folder, widths, ["int8"])
    contents = freeze.manifest.model_dump(exclude={"sha256", "format_version"})
    return seal_freeze(folder, **contents | changes)


def names(campaign):
    return set(campaign.trials.model)


@pytest.fixture(scope="module")
def stopped(freeze, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stopped") / "c"
    with pytest.raises(OpjouleError, match="is full"):
        full = quick_sim(cooling="fan", sim={"fault": "full_disk", "fault_trials": [3]})
        run_freeze(freeze, full, folder, 7, in_place=True)
    return folder


def test_a_note_never_restarts_a_campaign(stopped, freeze, tmp_path, caplog):
    copy = shutil.copytree(stopped, tmp_path / "c")
    rig = quick_sim(cooling="Fan", boundary="reworded", retries=5)
    assert run_freeze(freeze, rig, tmp_path, 7).folder == copy and open_campaign(copy).finished
    assert "cooling: fan then, Fan now" in caplog.text


def test_other_families_restart_nothing_and_are_not_mixed_in(freeze, tmp_path, caplog):
    def run(family):
        model, settings = freeze.folder / "models/tiny_4.int8.tflite", {"window_s": 1e-3}
        return measure(model, families=family, out=tmp_path, settings=settings).campaign

    path = run("first").folder / "trials.csv"
    path.write_bytes(path.read_bytes()[:-40])
    resumed = run("second")
    assert len(resumed.trials) == 5
    assert {*resumed.trials.family, *resumed.models.family} == {"first"}
    assert "first then, second now" in caplog.text


def test_a_real_difference_is_named_by_its_key(stopped, freeze):
    rig = quick_sim(frequency_hz=6e8, precisions=["int8"])
    with pytest.raises(OpjouleError) as refusal:
        run_freeze(freeze, rig, stopped, 7, in_place=True, order_seed=3)
    for words in ("frequency_hz: 1800000000 then, 600000000 now", "--seed: 7 then, 3 now"):
        assert words in str(refusal.value)
    assert "models taken out: tiny_4.fp32, tiny_8.fp32" in str(refusal.value)


def test_another_rig_is_named_without_all_its_settings(stopped, freeze):
    with pytest.raises(OpjouleError, match=r"differs: rig: sim-pi4 then, host now\. It is left"):
        run_freeze(freeze, quick_host(), stopped, 7, in_place=True)


def test_an_upgrade_of_opjoule_restarts_only_a_simulated_campaign(stopped, freeze, tmp_path):
    def begun_by_the_release(folder):
        stored = json.loads((folder / "campaign.json").read_text())
        stored |= {"finished_utc": None, "software": stored["software"] | {"opjoule": "0.1.0"}}
        (folder / "campaign.json").write_text(json.dumps(stored))
        return folder

    rig = quick_host(repetitions=1)
    real = begun_by_the_release(run_freeze(freeze, rig, tmp_path / "real", 7).folder)
    assert run_freeze(freeze, rig, real.parent, 7).folder == real
    assert open_campaign(real).manifest.resumed_by == [__version__]
    simulated = begun_by_the_release(shutil.copytree(stopped, tmp_path / "sim"))
    with pytest.raises(OpjouleError, match=r"opjoule version: 0\.1\.0 then"):
        run_freeze(freeze, quick_sim(), simulated, 7, in_place=True)


def test_a_top_up_builds_on_no_unreadable_campaign_and_no_older_simulator(freeze, tmp_path, caplog):
    rig = quick_sim(precisions=["int8"], repetitions=1)
    sound = run_freeze(freeze, rig, tmp_path, 7)
    broken = open_campaign(shutil.copytree(sound.folder, tmp_path / "broken"))
    (broken.folder / "models.csv").write_text("")
    older = Campaign(sound.folder, sound.manifest.model_copy(update={"planted_by": "name"}))
    (found,) = extendable([broken, older, sound], rig.name, sound.manifest.identity)
    assert found is sound and "models.csv is cut off" in caplog.text


def test_the_folder_is_locked_wherever_the_rigs_lock_is(stopped, freeze, tmp_path, monkeypatch):
    copy = shutil.copytree(stopped, tmp_path / "c")
    before = (copy / "trials.csv").read_bytes()
    with writing_campaign(copy), pytest.raises(OpjouleError, match="is measuring into it"):
        monkeypatch.setenv("OPJOULE_LOCK_DIR", str(tmp_path))
        run_freeze(freeze, quick_sim(), copy, 7, in_place=True)
    assert (copy / "trials.csv").read_bytes() == before


def test_a_campaign_needs_none_of_linuxs_files_or_calls(freeze, tmp_path, monkeypatch):
    for name in ("getloadavg", "sched_setaffinity", "sched_getaffinity"):
        monkeypatch.delattr(f"os.{name}", raising=False)
    rig = quick_host(sysfs=str(tmp_path / "absent"), repetitions=1)
    trials = run_freeze(freeze, rig, tmp_path / "out", 7).trials
    assert set(trials.status) == {"ok"} and trials[["load", "temperature_c"]].isna().all(axis=None)


def test_a_later_campaign_sorts_later_and_has_another_order_with_the_clock_set_back(
    freeze, tmp_path, monkeypatch
):
    class NoBattery(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime(1970, 1, 1, tzinfo=UTC)

    def run(name, **arguments):
        settings = {"window_s": 1e-3, "calibration": False}
        return measure(freeze=freeze.folder, out=tmp_path / name, settings=settings, **arguments)

    first = run("b").campaign.manifest
    monkeypatch.setattr(plan, "datetime", NoBattery)
    second, third = run("a").campaign.manifest, run("c", seed=first.order_seed).campaign.manifest
    assert second.started_utc < first.started_utc
    assert [each.folder.name for each in open_campaigns([tmp_path]).campaigns] == ["b", "a", "c"]
    assert second.schedule != first.schedule == third.schedule


def test_only_takes_models_families_and_pairs(tmp_path):
    freeze = int8_freeze(tmp_path / "freeze", [4, 6, 8, 10, 14], pairs=[PAIR])

    def run(*only, bridge=3):
        settings = {"window_s": 1e-3, "repetitions": 1}
        out = tmp_path / "".join(only)
        return measure(freeze=freeze.folder, only=only, bridge=bridge, out=out, settings=settings)

    pairs = run("pairs").campaign
    assert names(pairs) == {"tiny_4", "tiny_14"} and pairs.manifest.partial
    more = run("tiny_6", "tiny_8.int8", bridge=1).campaign
    assert more.manifest.extends == [pairs.id] and more.manifest.bridge == ["tiny_14.int8"]
    assert names(more) == {"tiny_6", "tiny_8", "tiny_14"}
    with pytest.raises(OpjouleError, match=r"named 'tiny_16'.*tiny_6"):
        run("tiny_16")


def test_a_notebooks_own_meter_and_target_run_a_campaign(freeze, tmp_path):
    class Accelerator:
        runtime, machine, software, closed = "npu", "desk", {"driver": "1"}, False

        def load(self, path, inputs):
            return Deployment(examples=1)

        def idle(self, seconds):
            start_s = time.monotonic()
            time.sleep(seconds)
            return Window(start_s, time.monotonic())

        def infer(self, inferences, examples):
            self.busy = self.idle(inferences * 1e-3)
            return self.busy

        def close(self):
            self.closed = True

    class Scope:
        boundary, period_s = "the accelerator's rail", 1e-4

        def start(self):
            self.start_s, target.busy = time.monotonic(), Window(0, 0)

        def stop(self):
            time_s = np.arange(self.start_s, time.monotonic(), self.period_s)
            busy = (time_s > target.busy.start_s) & (time_s <= target.busy.end_s)
            return Samples(time_s, 1 + 2 * busy + 1e-4 * np.sin(time_s * 1e3))

    target = Accelerator()
    settings = {"window_s": 0.05, "idle_s": 0.02, "guard_s": 0, "repetitions": 1}
    model = (freeze.folder / "models/tiny_4.int8.tflite").read_bytes()
    done = measure(model, out=str(tmp_path), meter=Scope(), target=target, settings=settings)
    (result,) = done.results
    assert result.energy_j == pytest.approx(2 * result.latency_s, rel=0.01)
    assert result.gross_energy_j == pytest.approx(3 * result.latency_s, rel=0.01)
    assert result.boundary == Scope.boundary and done.complete and not target.closed
    assert done.campaign.manifest.identity["meter"].endswith("Scope")
