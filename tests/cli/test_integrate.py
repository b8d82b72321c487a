import json

import pytest

from opjoule.cli import main
from tests.traces.exports import GROSS_J, NET_J, csv_lines, energyrunner, runner_trial, save

CURRENTS = csv_lines("Time(ms),Current(uA)", lambda t, p, _: f"{5000 + t * 1e3:g},{p / 2.5e-6:.3f}")


@pytest.mark.slow
def test_json_has_windows_and_medians(opjoule, tmp_path):
    flags = "--voltage 2.5 --window 2:12 --window 14:24 --idle :2 --idle 36: --inferences 100"
    done = opjoule("integrate", save(tmp_path, CURRENTS), *flags.split(), "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, done.stderr, result["trace_format"]) == (0, "", "CSV")
    assert result["columns"] == {"time": "Time(ms)", "current": "Current(uA)"}
    expected = {"start_s": 14, "end_s": 24, "total_j": 3, "mean_power_w": 0.3, "net_j": 2}
    assert {key: result["windows"][1][key] for key in expected} == pytest.approx(expected)
    assert (result["gross_energy_j"], result["energy_j"]) == pytest.approx((GROSS_J, NET_J))


@pytest.mark.slow
def test_a_broken_trial_is_named_in_the_table_and_on_stderr(opjoule, tmp_path):
    trials = [runner_trial(), runner_trial()]
    trials[0]["power"]["samples"][5000] = float("nan")
    (tmp_path / "results.json").write_text(json.dumps(trials))
    done = opjoule("integrate", "results.json", cwd=tmp_path)
    assert done.returncode == 0
    assert "Window 0 is broken" in done.stderr
    rows = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert rows[3:5] == ["0 1 11 100 broken", "1 13 23 100 3.00000 J 300.000 mW"]
    assert "gross energy 30.0000 mJ" in rows


def test_there_is_no_figure_per_inference_without_a_count(tmp_path, capsys):
    assert main(["integrate", str(energyrunner(tmp_path, log=False)), "--json"]) == 0
    assert not {"gross_energy_j", "energy_j"} & json.loads(capsys.readouterr().out).keys()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("trace1-energy.bin --window 2:12 --window 30:40", "runs from 0 to 38 s"),
        ("trace1-energy.bin --window 12:2", "must end after it starts"),
        ("trace1-energy.bin --idle 0:3", "overlaps"),
        ("trace.csv --voltage 3 --idle 0:2", "also say where the inferences ran"),
        ("trace.csv --voltage 3300", "--voltage takes volts"),
        ("trace.csv --column x", "write OURS=THEIRS"),
        ("trace.csv --column volts=x", "one of time, power, current, voltage"),
        ("trace.csv --window 0:nan", "finite number"),
        ("trace.csv --inferences 0", "greater than 0"),
        ("capture.jls", "Export it as CSV"),
        ("absent.csv", "absent.csv"),
        (".", "is a folder"),
    ],
)
def test_a_mistake_gives_a_message_and_no_number(tmp_path, monkeypatch, capsys, arguments, message):
    energyrunner(tmp_path)
    save(tmp_path, CURRENTS)
    (tmp_path / "capture.jls").touch()
    monkeypatch.chdir(tmp_path)
    assert main(["integrate", *arguments.split()]) == 1
    printed = capsys.readouterr()
    assert printed.out == ""
    assert message in printed.err


@pytest.mark.parametrize("flag", ["--window=1-2", "--idle=0,5:2"])
def test_a_mistyped_flag_shows_how_to_write_it(capsys, flag):
    with pytest.raises(SystemExit):
        main(["integrate", "trace.csv", flag])
    assert ": write " in capsys.readouterr().err


def test_a_runners_rate_changes_its_times_and_not_its_energy(tmp_path, capsys):
    (tmp_path / "results.json").write_text(json.dumps([runner_trial()]))
    assert main(["integrate", str(tmp_path / "results.json"), "--rate", "500", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["gross_energy_j"], result["latency_s"]) == pytest.approx((GROSS_J, 0.2))
    assert result["windows"][0]["mean_power_w"] == pytest.approx(0.15)
