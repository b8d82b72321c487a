"""Workbooks, and the columns of an accuracy table."""

import pytest
from openpyxl import Workbook

from opjoule.analysis.from_tables import read_tables
from opjoule.common.errors import OpjouleError
from opjoule.tabular.columns import open_columns

RESULTS = [
    ["Energy of each model"],
    [],
    ["Model", "Family", "MACs", "Energy (mJ)", "Note"],
    ["a1", "conv", 1_500_000, 1.234, "two\nlines"],
    [],
    ["007", "conv", 3e6, 2e-5],
    ["b1", "NA", 2_000_000, "n/a"],
]


def workbook(folder, **sheets):
    book = Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(folder / "table.xlsx")
    return folder / "table.xlsx"


def accuracies(path):
    return open_columns(path, [("file", "model"), ("accuracy",)]).fractions("accuracy").tolist()


def test_a_workbook_reads_as_its_csv_and_keeps_its_row_numbers(tmp_path):
    (evidence,) = read_tables([workbook(tmp_path, notes=[["Measured in May"]], runs=RESULTS)])
    assert evidence.models[["model", "macs"]].to_numpy().tolist() == [["007", 3e6], ["a1", 1.5e6]]
    assert evidence.trials["energy_j"].tolist() == pytest.approx([1.234e-3, 2e-8])
    assert [each.what for each in evidence.left_out] == ["line 7 (b1)"]
    assert accuracies(workbook(tmp_path, one=[["file", "top-1"], ["a.tflite", 0.875]])) == [0.875]


def test_a_workbook_of_several_tables_or_a_damaged_one_stops(tmp_path):
    path = workbook(tmp_path, pi=RESULTS, esp=RESULTS)
    with pytest.raises(OpjouleError, match="sheets 'pi', 'esp'"):
        read_tables([path])
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(OpjouleError, match="cannot be read as a workbook"):
        read_tables([path])


@pytest.mark.parametrize(
    "text",
    [
        "file,accuracy\na,0.915\nb,\nc,0.005",
        "Model;Top-1 (%)\na;91,500\nc;0,5",
        "file,val_acc,acc std\na,91.5% ± 2,1\nc,0.5 %,1",
    ],
)
def test_accuracies_are_fractions(tmp_path, text):
    (tmp_path / "t.csv").write_text(text, encoding="utf-8")
    assert accuracies(tmp_path / "t.csv") == pytest.approx([0.915, 0.005])


@pytest.mark.parametrize(
    "heading", ["top-1 error (%)", "accuracy drop", "Accuracy (std)", "top-5", "1 - top1"]
)
def test_an_error_a_drop_or_a_spread_is_no_accuracy(tmp_path, heading):
    (tmp_path / "t.csv").write_text(f"file,{heading}\na,12\nb,8\n")
    with pytest.raises(OpjouleError, match="no column of accuracy"):
        accuracies(tmp_path / "t.csv")


def test_fractions_under_a_heading_of_percent_stop(tmp_path):
    with pytest.raises(OpjouleError, match="says percent"):
        accuracies(workbook(tmp_path, one=[["file", "accuracy (%)"], ["a", 0.9], ["b", 0.95]]))
