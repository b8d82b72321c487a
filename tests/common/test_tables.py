import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from opjoule.common.errors import OpjouleError
from opjoule.common.tables import read_own_table, table_text, write_table
from opjoule.tabular.table import read_user_table

AWKWARD = ["NA", "007", "=1", "+a", "-1", "@x", "'=1", "'tis", "True", "1e5", "inf", " a", 'a,"b"']
TEXTS = st.text("a'=+-@ \t\r\n\",;.e01µ", min_size=1, max_size=6)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("tables") / "table.csv"


@pytest.mark.parametrize("name", AWKWARD)
def test_a_name_comes_back_through_both_readers(path, name):
    write_table(pd.DataFrame({"model": [name]}), path)
    assert read_own_table(path)["model"].tolist() == [name]
    assert read_user_table(path, lambda cells: "model" in cells).text("model").tolist() == [name]


@given(st.lists(st.tuples(TEXTS, st.floats(allow_nan=False)), min_size=1, max_size=4))
@example([("a\r=1", 0.1 + 0.2)])
def test_text_and_floats_come_back_exactly_and_no_cell_is_a_formula(path, rows):
    frame = pd.DataFrame(rows, columns=["=name", "value"])
    write_table(frame, path)
    assert read_own_table(path).to_dict("list") == frame.to_dict("list")
    for name, _ in csv.reader(io.StringIO(table_text(frame), newline="")):
        assert name[0] not in "=+-@\t\r"


def test_missing_is_empty_and_numbers_are_not_guarded(path):
    frame = pd.DataFrame(
        {"family": pd.Categorical(["=a", None]), "j": [-1.5, np.nan], "ok": [True, False]}
    )
    assert table_text(frame) == "family,j,ok\n'=a,-1.5,True\n,,False\n"
    assert frame["family"][0] == "=a"
    write_table(frame, path)
    back = read_own_table(path)
    assert back.isna().to_numpy().tolist() == [[False] * 3, [True, True, False]]
    assert back["ok"].dtype == bool


@pytest.mark.parametrize("frame", [pd.DataFrame(), pd.DataFrame(columns=["a", "b"])])
def test_an_empty_table_keeps_its_columns(path, frame):
    write_table(frame, path)
    back = read_own_table(path)
    assert (len(back), list(back.columns)) == (0, list(frame.columns))


def test_a_damaged_table_is_named(path):
    path.write_text("a,b\n1,2\n1,2,3\n")
    with pytest.raises(OpjouleError, match="no longer the table"):
        read_own_table(path)
