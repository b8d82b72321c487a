import re

import pytest

from opjoule import OpjouleError, analyze
from opjoule.cli import main
from opjoule.common.files import read_json
from tests.analysis.campaigns import write_campaign
from tests.analysis.corpus import corpus
from tests.conftest import ROOT

KRAI = ROOT / "examples/krai/singlestream.csv"
OWN_FILES = corpus()[:3].assign(role="user")


@pytest.mark.slow
def test_a_real_table_gives_a_report_without_the_studys_libraries(opjoule, tmp_path):
    header, *rows = KRAI.read_text().splitlines()
    rows = [row for row in rows if row.startswith("rpi4-tflite") and ",fp32," in row]
    (tmp_path / "pi.csv").write_text("\n".join([header, *rows, "rpi4-tflite,odd,x,fp32,1,1,0,-3"]))
    done = opjoule(
        *("analyze", "pi.csv", "--out", "out", "--column", "rig=system", "--column", "model=arch"),
        *("--credit", "Measured by Krai", "--pdf"),
        cwd=tmp_path,
        env={"PYTHONPROFILEIMPORTTIME": "1"},
    )
    assert done.returncode == 0
    assert "to the power 0.72" in " ".join(done.stdout.split())
    assert "line 51 (odd): energy_mj is negative (-3)" in done.stderr
    imported = set(re.findall(r"\| +(\w+)", done.stderr))
    assert "pandas" in imported
    assert not imported & {"tensorflow", "keras", "dvc", "mlflow", "statsmodels"}
    (condition,) = read_json(tmp_path / "out/analysis.json")["conditions"]
    assert (condition["outcome"], condition["n_models"], condition["primary"]) == (
        "energy_j",
        49,
        None,
    )
    assert condition["predictors"]["macs"]["slope"] == pytest.approx(0.72, abs=0.01)
    figure = tmp_path / "out/figures/macs-rpi4-tflite-fp32-energy_j.svg"
    assert "Measured by Krai" in figure.read_text()
    assert figure.with_suffix(".pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.slow
def test_the_command_and_the_function_give_the_same(tmp_path, capsys):
    campaign = write_campaign(tmp_path / "a", OWN_FILES, rig="模型").folder
    assert main(["analyze", str(campaign), "--out", str(tmp_path / "out")]) == 0
    written, result = read_json(tmp_path / "out/analysis.json"), analyze(campaign)
    assert capsys.readouterr().out.startswith(result.text) and result.report is None
    del written["files"]
    assert {key: getattr(result, key) for key in written} == written


@pytest.mark.parametrize("sources", [None, 3, b"table.csv", [], [None]])
def test_the_function_refuses_what_is_no_path(sources):
    with pytest.raises(OpjouleError):
        analyze(sources)


@pytest.mark.slow
def test_a_simulated_report_goes_straight_in_only_when_it_is_alone(tmp_path, capsys):
    write_campaign(tmp_path / "all/real", OWN_FILES)
    write_campaign(tmp_path / "all/sim", OWN_FILES, rig="sim-pi4", simulated=True)
    out = tmp_path / "out"

    def marks(source):
        assert main(["analyze", str(tmp_path / source), "--out", str(out)]) == 0
        return {p.parent.name: read_json(p)["simulated"] for p in out.rglob("analysis.json")}

    assert marks("all") == {"out": False, "simulated": True}
    capsys.readouterr()
    assert marks("all/sim") == {"out": True}
    printed = capsys.readouterr().out
    assert printed.startswith("Simulated.") and "trained on stand-in data" in printed


@pytest.mark.parametrize(
    ("table", "finding"),
    [
        ("a,x,1,1\nb,y,2,3\nc,z,3,4\n", "3 models are too few"),
        ("a,x,5,1\nb,y,5,3\nc,z,5,4\nd,z,5,2\n", "the predictor is constant"),
        ("a,w,1,2\nb,x,2,2\nc,y,3,2\nd,z,4,2\ne,z,5,2\n", "the outcome does not vary"),
    ],
)
@pytest.mark.slow
def test_a_table_that_supports_no_proper_fit_says_why(tmp_path, capsys, table, finding):
    (tmp_path / "table.csv").write_text(f"model,family,macs,energy_j\n{table}")
    assert main(["analyze", str(tmp_path / "table.csv"), "--out", str(tmp_path / "out")]) == 0
    assert finding in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.csv"], "absent.csv does not exist"),
        (["."], "is not a campaign"),
        ([".", KRAI], "either campaign folders or tables"),
        ([".", "--column", "rig=board"], "are for tables"),
        ([KRAI, "--column", "rig"], "write OURS=THEIRS"),
        ([KRAI, "--column", "model=arch"], "pass --column rig=system"),
    ],
)
def test_mistakes_get_a_message_and_write_nothing(
    tmp_path, monkeypatch, capsys, arguments, message
):
    monkeypatch.chdir(tmp_path)
    assert main(["analyze", *map(str, arguments), "--out", "out"]) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
