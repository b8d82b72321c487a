"""The marks on a rig's settings give its identity, and a model's key is kept with its trials."""

import json

import pytest

from opjoule.bench.presets import PRESETS
from opjoule.bench.rigs import resolve_rig
from opjoule.records.campaign import open_campaign
from opjoule.records.identity import differences, rig_identity, rig_labels
from tests.conftest import ROOT


def identity(name="pi4", machine="0123456789ab", **changes):
    return rig_identity(resolve_rig(name, changes).physical(), machine, {})


def format1_manifest(rig, folder, **changes):
    stored = json.loads((ROOT / f"tests/fixtures/v1/campaigns/{rig}/campaign.json").read_text())
    stored["rig_settings"] |= changes
    (folder / "campaign.json").write_text(json.dumps(stored))
    return open_campaign(folder).manifest


def test_notes_change_nothing_and_a_real_difference_is_named():
    before = resolve_rig("pi4", {"cooling": "fan"})
    noted = resolve_rig("pi4", {"cooling": "Fan", "boundary": "all of it", "retries": 9})
    assert noted.protocol() == before.protocol()
    longer = resolve_rig("pi4", {"window_s": 20})
    assert longer.physical() == before.physical()
    assert differences(before.protocol(), longer.protocol()) == ["window_s: 10 then, 20 now"]


def test_a_changed_preset_is_another_rig(monkeypatch):
    before = identity()
    monkeypatch.setitem(PRESETS, "pi4", {**PRESETS["pi4"], "frequency_hz": 1.5e9})
    assert identity() != before == identity(frequency_hz=1.8e9)


@pytest.mark.parametrize(
    ("rig", "changes"),
    [
        ("sim-pi4", {}),
        ("host", {"timing": "mean"}),
        ("host", {"timing": "mean", "target": "tflm"}),
        ("host", {"meter": "powercap"}),
        ("host", {"meter": "hwmon"}),
        ("host", {"meter": "nano", "target": "serial", "board": "none"}),
    ],
)
def test_a_format_1_rig_is_todays_rig_of_the_same_settings(rig, changes, tmp_path):
    manifest = format1_manifest(rig, tmp_path, **changes)
    assert manifest.identity == identity(rig, manifest.machine, **changes)


def test_rigs_are_labelled_by_what_tells_them_apart(tmp_path):
    old_host = format1_manifest("host", tmp_path).identity
    rigs = {
        "pi4, 1.8 GHz, ina226 meter": ("pi4", identity()),
        "pi4, 0.6 GHz, ina226 meter": ("pi4", identity(frequency_hz=6e8)),
        "pi4, 1.8 GHz, ina219 meter": ("pi4", identity(meter="ina219")),
        "host, mean timing": ("host", old_host),
        "host, steady timing": ("host", identity("host", old_host["machine"])),
        "mine, machine 012345": ("mine", identity()),
        "mine, machine fedcba": ("mine", identity(machine="fedcba987654")),
        "alone": ("alone", identity(threads=2)),
    }
    assert rig_labels([*rigs.values()] * 2) == [*rigs] * 2
    clocks = [("pi4", identity()), ("pi4", identity(frequency_hz=6e8))]
    assert rig_labels(clocks) == ["pi4, 1.8 GHz", "pi4, 0.6 GHz"]
