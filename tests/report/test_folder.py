import pytest

from opjoule.cli import main
from opjoule.common.errors import OpjouleError
from opjoule.report.folder import refuse_clashes, remove_report, save_report


def save(out, name, inputs=()):
    files = dict.fromkeys(["report.html", name], b"ours")
    save_report(out, files, {"format_version": 1, "conditions": []}, {}, inputs)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def write(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def test_analyze_never_replaces_its_input(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "tables/models.csv", "model,family,macs,latency_s\na,f,10,1\nb,f,20,2\n")
    before = contents(tmp_path)
    assert main(["analyze", "tables/models.csv", "--out", "."]) != 0
    assert "would replace its own input, tables/models.csv" in capsys.readouterr().err
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    "name", ["report.html", "metrics.json", "analysis.json", "tables/fits.csv", "figures"]
)
def test_a_file_of_the_users_stops_the_report_and_nothing_changes(tmp_path, name):
    write(tmp_path / name, '{"files": ["report.html"]}')
    before = contents(tmp_path)
    with pytest.raises(OpjouleError, match=f"{name}, which no earlier report"):
        save(tmp_path, "tables/fits.csv")
    assert contents(tmp_path) == before


def test_a_report_goes_beside_other_files_and_over_an_earlier_report(tmp_path):
    mine = write(tmp_path / "tables/mine.csv")
    save(tmp_path, "tables/old.csv", [mine])
    save(tmp_path, "tables/new.csv", [mine])
    assert sorted(path.name for path in tmp_path.glob("tables/*")) == ["mine.csv", "new.csv"]
    with pytest.raises(OpjouleError, match=r"mine\.csv"):
        save(tmp_path, "tables/mine.csv")


def test_an_input_from_the_earlier_report_is_kept_under_any_name(tmp_path):
    out = tmp_path / "out"
    save(out, "tables/models.csv")
    (link := tmp_path / "link.csv").symlink_to(out / "tables/models.csv")
    with pytest.raises(OpjouleError, match="its own input"):
        refuse_clashes(out, [link])
    remove_report(out, [link])
    assert link.is_file()
    remove_report(out)
    assert not out.exists()
