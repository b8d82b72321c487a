import argparse
import re

import pytest
from pydantic import TypeAdapter

from opjoule.bench.presets import PRESETS
from opjoule.bench.rigs import BOARDS, METERS, TARGETS, departures, resolve_rig
from opjoule.bench.settings import RigSettings, SimSettings
from opjoule.bench.thresholds import Validity
from opjoule.cli.rig_flags import flag_settings
from opjoule.common.errors import OpjouleError
from opjoule.common.settings import Mark
from opjoule.records.campaign import open_campaign
from tests.bench.pages import run_page
from tests.conftest import ROOT

PARTS = [*TARGETS.values(), *METERS.values(), *BOARDS.values()]
# Every key of a rig. The first part that declares one gives its documented default.
FIELDS = {
    key: field
    for settings in reversed([RigSettings, *PARTS])
    for key, field in settings.model_fields.items()
    if key not in ("kind", "sim")
}
ROLES = {"target", "meter", "board"}


def flags(*assignments):
    return flag_settings(argparse.Namespace(set=assignments))


def test_later_overrides_win_and_groups_merge():
    mine = {"base": "sim-pi4", "repetitions": 3, "sim": {"noise_a": 0.01}}
    rig = resolve_rig("mine", mine, {"repetitions": 2, "sim": {"wander_a": 0}})
    assert departures(rig) == {"repetitions": 2, "sim": {"noise_a": 0.01, "wander_a": 0}}
    assert rig.name == "mine" and rig.simulated


def test_the_window_follows_the_meter():
    assert resolve_rig("host").window_s == 0.1
    assert resolve_rig("host", {"meter": "powercap"}).window_s == resolve_rig("pi4").window_s == 10


def test_flags_as_people_type_them():
    typed = flags(
        "i2c_address=0x44",
        " shunt_ohm = 1e-2",
        "governor=null",
        "calibration=yes",
        "precisions=[int8]",
        "supply=5.1 V: 3 A, a=b",
        "cooling=12",
    )
    assert departures(resolve_rig("pi4", typed)) == {
        "i2c_address": 0x44,
        "shunt_ohm": 0.01,
        "governor": None,
        "calibration": True,
        "precisions": ["int8"],
        "supply": "5.1 V: 3 A, a=b",
        "cooling": "12",
    }


@pytest.mark.parametrize(
    ("name", "assignments", "words"),
    [
        ("pi6", [], "Choose one of host"),
        ("../up", ["base=host"], "name: String should match"),
        ("pi4", ["shunt=0.1"], "shunt: no such setting"),
        ("pi4", ["shunt_ohm=0,1"], "shunt_ohm: Input should be a valid number"),
        ("pi4", ["shunt_ohm"], "KEY=VALUE"),
        ("pi4", ["window_s=nan"], "window_s"),
        ("pi4", ["frequency_hz=1.8"], "frequency_hz"),
        ("pi4", ["averages=5"], "one of the INA226's choices"),
        ("pi4", ["poll_s=0.01"], "results are missed"),
        ("pi4", ["logger_core=3"], "must differ"),
        ("pi4", ["sim.noise_a=0"], "cannot have the setting `sim`"),
        ("sim-pi4", ["sim=null"], "needs the setting `sim`"),
        ("sim-pi4", ["sim=1", "sim.noise_a=0"], "both a value and keys"),
    ],
)
def test_wrong_settings_are_named(name, assignments, words):
    with pytest.raises(OpjouleError, match=re.escape(words)):
        resolve_rig(name, flags(*assignments))


@pytest.mark.parametrize("heading", ["", "rigs:\n"])
def test_a_file_of_rigs_works_outside_a_study(command, tmp_path, heading):
    text = f"\ufeff{heading}  mine: {{base: sim-pi4, shunt_ohm: 0.01, i2c_address: 0x40}}\r\n"
    (tmp_path / "lab.yaml").write_text(text)
    assert "0.01 Ω" in command("doctor", "--rig", "mine", "--rigs", "lab.yaml").stdout
    assert "It has mine" in command("doctor", "--rig", "sim-pi4", "--rigs", "lab.yaml").stderr
    (tmp_path / "lab.yaml").rename("rigs.yaml")
    assert "0.02 Ω" in command("doctor", "--rig", "mine", "--set", "shunt_ohm=0.02").stdout
    assert "0.002 Ω" in command("doctor", "--rig", "sim-pi4").stdout


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("base: pi4", "under its name"),
        ("- mine", "under its name"),
        ("mine: {base: pi4", "cannot be read"),
        ("mine: {base: pi4}\nmine: {base: pi5}", "duplicate key"),
        ("mine: {base: pi4, shunt: 1}", "shunt: no such setting"),
        ("mine: {base: pi4, 1: 1}", "Keys should be strings"),
        ("mine: {base: pi4, target: [a]}", "target: must be one of litert"),
    ],
)
def test_a_wrong_file_of_rigs_is_explained(command, tmp_path, text, words):
    (tmp_path / "rigs.yaml").write_text(text)
    assert words in command("doctor", "--rig", "mine").stderr


def table_rows(page, heading):
    """The rows of the page's tables that have this first heading, each cell by its own heading."""
    for table in re.findall(r"(?:^\|.*\n)+", (ROOT / "docs" / page).read_text(), re.M):
        headings, _, *rows = ([c.strip() for c in r.split("|")[1:-1]] for r in table.splitlines())
        if headings[0] == heading:
            for row in rows:
                yield quoted(row[0]), dict(zip(headings, row, strict=True))


def quoted(cell):
    return re.findall("`(.+?)`", cell)


def test_every_preset_and_setting_is_documented():
    """Each has a row of its own kind of table, and no row is for something that does not exist."""

    def listed(heading, page="rigs.md"):
        rows = [(keys, row) for keys, row in table_rows(page, heading) if keys]
        assert all([*row.values()][-1] for _, row in rows)
        return {key for keys, _ in rows for key in keys}

    assert listed("Preset") == set(PRESETS)
    assert listed("`meter`") == set(METERS) - {"none", "own"}
    assert listed("Threshold") == set(Validity.model_fields)
    keys = set(FIELDS)
    keys |= {f"sim.{key}" for key in SimSettings.model_fields}
    simulated = {f"sim.{key}" for key in listed("Setting, under `sim`")}
    assert listed("Setting") | listed("Setting", "esp32s3.md") | simulated == keys


@pytest.mark.parametrize(
    ("heading", "fields"),
    [
        ("Setting", FIELDS),
        ("Setting, under `sim`", SimSettings.model_fields),
        ("Threshold", Validity.model_fields),
    ],
)
def test_the_documented_defaults_and_kinds_are_the_real_ones(heading, fields):
    for keys, row in table_rows("rigs.md", heading):
        if set(keys) == ROLES:
            assert quoted(row["Default"]) == [
                next(iter(each)) for each in (TARGETS, METERS, BOARDS)
            ]
            continue
        if "Kind" in row:
            assert all(Mark[row["Kind"].upper()] in fields[key].metadata for key in keys), keys
        if row["Default"].startswith("`"):
            for key, text in zip(keys, quoted(row["Default"]), strict=True):
                typed = TypeAdapter(fields[key].annotation).validate_python(flags(f"k={text}")["k"])
                assert typed == fields[key].get_default(call_default_factory=True), key


def test_the_pis_page_gives_the_presets_clocks_and_idle_ranges():
    rows = [row for _, row in table_rows("raspberry-pi.md", "Board")]
    assert len(rows) == sum(PRESETS[n].get("board") == "pi" for n in PRESETS if "sim" not in n)
    for row in rows:
        rig = resolve_rig(*quoted(row["Preset"]))
        assert row["Clock"] == f"{rig.frequency_hz / 1e9:g} GHz"
        most_a = rig.max_idle_a or rig.peak_current_a / 2
        assert row["Accepted idle current"] == f"{rig.min_idle_a:g} to {most_a:g} A"


@pytest.mark.slow
def test_the_pis_page_runs_from_the_base_install_in_an_empty_folder(tmp_path):
    commands, printed = run_page("raspberry-pi.md", tmp_path, "pi4")
    assert [words[0] for words in commands] == ["doctor", "zero", "zero", "measure"]
    page = (ROOT / "docs/raspberry-pi.md").read_text()
    assert page.index("python3 -m venv") < page.index("\npip install")
    shown = re.findall(r"^  ok    (?!target).*", page, re.M)
    assert shown and set(shown) <= set(printed.splitlines())
    trials = open_campaign(tmp_path / "first").trials
    assert len(trials) > 20 and (trials.energy_j > 0).all()


def test_every_setting_bears_one_mark_and_the_same_in_every_part():
    marks = {}
    for settings in (RigSettings, SimSettings, *PARTS):
        for key, field in settings.model_fields.items():
            own = [each for each in field.metadata if isinstance(each, Mark)]
            assert (
                len(own) == (key not in {"sim", "kind", *ROLES})
                and marks.setdefault(key, own) == own
            ), key


def test_only_the_rigs_own_parts_judge_its_keys():
    rapl = resolve_rig("host-rapl", {"averages": "5", "poll_s": 0.5})
    assert "averages" not in rapl.flat()
    assert resolve_rig("pi4", {"meter": "ina219", "averages": 32}).meter.shunt_ohm == 0.1
    with pytest.raises(OpjouleError, match="the INA226's choices"):
        resolve_rig("pi4", {"averages": 32})


def test_steady_timing_gives_way_to_a_meter_unless_it_was_asked_for():
    assert resolve_rig("host").timing == "steady"
    assert resolve_rig("host", {"meter": "powercap"}).timing == "mean"
    with pytest.raises(OpjouleError, match="can only have `timing: mean`"):
        resolve_rig("pi4", {"timing": "steady"})


def test_a_meter_with_its_own_clock_needs_a_marker():
    with pytest.raises(OpjouleError, match="no marker pin"):
        resolve_rig("sim-pi4", {"meter": "nano"})


@pytest.mark.parametrize(
    ("changes", "cores"),
    [
        ({"threads": 2}, {3, 1}),
        ({"threads": 4}, {0, 1, 2, 3}),
        ({"threads": 2, "meter": "none"}, {3, 2}),
        ({"threads": 3, "inference_core": 0, "logger_core": None}, {0, 1, 2}),
    ],
)
def test_threads_keep_off_the_loggers_core_where_they_can(changes, cores):
    assert resolve_rig("pi4", changes).inference_cores == cores
