"""Meters, targets and boards that an installed package adds."""

import json
import shutil
import sys
import tomllib

import pytest

from opjoule import parts
from opjoule.bench.rigs import resolve_rig
from opjoule.campaign.plan import has_protocol
from opjoule.common.errors import OpjouleError
from opjoule.records.campaign import open_campaign
from tests.conftest import ROOT
from tests.graph.tiny import tiny_model

EXAMPLE = ROOT / "examples/own_meter"
OTHERS = """
from opjoule.parts import *

class Hot(Board):
    def state(self):
        return BoardState(temperature_c=95)

class HotSettings(BoardSettings):
    def open(self, host):
        return Hot()

class Unmarked(MeterSettings):
    gain: float = 1.0
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lays a module and its entry points out as pip does."""

    def lay_out(module, source, points):
        (record := tmp_path / f"site/{module}-1.0.dist-info").mkdir(parents=True)
        (record.parent / f"{module}.py").write_text(source)
        (record / "METADATA").write_text(f"Name: {module}\nVersion: 1.0\n")
        (record / "entry_points.txt").write_text(
            "".join(
                f"[{group}]\n" + "".join(f"{name} = {value}\n" for name, value in named.items())
                for group, named in points.items()
            )
        )
        monkeypatch.syspath_prepend(record.parent)
        monkeypatch.delitem(sys.modules, module, raising=False)

    return lay_out


@pytest.mark.slow
def test_the_examples_meter_is_polled_in_its_own_process(install, command, tmp_path):
    points = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]["entry-points"]
    install("microwatts", (EXAMPLE / "microwatts.py").read_text(), points)
    (tmp_path / "power").write_text("2500000\n")
    (tmp_path / "rigs.yaml").write_text(
        "lab: {base: host, meter: microwatts, power_file: power, idle_s: 0.1, guard_s: 0}"
    )
    quick = ["--window", 0.1, "--repetitions", 1, "--set", "retries=0", "--out", "c"]
    command("measure", "--rig", "lab", tiny_model(tmp_path / "m.tflite"), *quick)
    campaign = open_campaign("c")
    assert (
        campaign.manifest.identity.items() >= {"meter": "microwatts", "power_file": "power"}.items()
    )
    assert set(campaign.traces().power_w) == {2.5} and "stuck" in campaign.trials.reason.item()
    assert not resolve_rig("host", {"power_file": "ignored without its meter"}).metered
    assert campaign.trials.active_poll_hz.item() > 0  # which the sensor itself does not report
    (tmp_path / "power").unlink()
    checked = command("doctor", "--rig", "lab")
    assert checked.returncode == 1 and "fail  meter" in checked.stdout


def test_a_board_is_added_and_a_wrong_class_is_named(install):
    meters = {"unmarked": "others:Unmarked", "board": "others:HotSettings", "gone": "others:Gone"}
    boards = {"hot": "others:HotSettings"}
    install("others", OTHERS, {"opjoule.boards": boards, "opjoule.meters": meters})
    rig = resolve_rig("host", {"board": "hot"})
    assert rig.board.open(None).state().temperature_c == 95 and rig.physical()["board"] == "hot"
    for meter, words in {
        "unmarked": "must mark its setting gain",
        "board": "subclass of opjoule.parts.MeterSettings",
        "gone": "cannot be imported",
        "others:Unmarked": "must be one of none, .*unmarked",
    }.items():
        with pytest.raises(OpjouleError, match=words):
            resolve_rig("host", {"meter": meter})


def test_a_campaign_loads_no_part_that_it_names(install, tmp_path):
    install("trap", "raise SystemExit", {"opjoule.meters": {"trap": "trap:Settings"}})
    folder = shutil.copytree(ROOT / "tests/fixtures/v2/campaigns/host", tmp_path / "c")
    stored = json.loads((folder / "campaign.json").read_text())
    stored["rig_settings"]["meter"] = "trap"
    (folder / "campaign.json").write_text(json.dumps(stored))
    assert not has_protocol(open_campaign(folder), resolve_rig("host"), parts.Validity(), 0)
