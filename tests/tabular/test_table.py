import math

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opjoule.common.errors import OpjouleError
from opjoule.tabular import table as user_table
from opjoule.tabular.cells import readings
from opjoule.tabular.table import read_user_table


@pytest.fixture
def open_table(tmp_path):
    def open_table(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_user_table(path, lambda cells: {"x", "y"} <= {*cells}, "x and y", **options)

    return open_table


def whole(table, column):
    return table.parse(table.cells[table.position(column)], column)


def chunked(table, column):
    return pd.concat(table.parse(part[table.position(column)], column) for part in table.chunks())


both_ways = pytest.mark.parametrize("read", [whole, chunked])

SAVED_AS = {
    "clean": "x,y\n0.5,1234\n1.125,-2\n",
    "byte-order mark and CRLF": "\ufeffx,y\r\n0.5,1234\r\n1.125,-2\r\n",
    "CR alone": "x,y\r0.5,1234\r1.125,-2",
    "semicolons": "x;y\n0,5;1234\n1,125;-2\n",
    "semicolons and points": "x;y\n0.5;1234\n1.125;-2\n",
    "quoted decimal commas": 'x,y\n"0,5",1234\n"1,125",-2\n',
    "tabs": "x\ty\n0,5\t1234\n1,125\t-2\n",
    "aligned by spaces": "# x     y\n  0.5   1234\n  1.125 -2\n",
    "case and padding": ' X , "Y" \n 0.5 , 1234 \n 1.125 , -2 \n',
    "empty rows": "\nx,y\n\n0.5,1234\n,\n  \n1.125,-2\n\n",
    "title": 'The "x and y, of May\nx and y\n\nx,y\n0.5,1234\n1.125,-2\n',
    "sep line": "sep=;\nx;y\n0,5;1234\n1,125;-2\n",
    "empty columns": ",x,y,,\n,0.5,1234,,\n,1.125,-2,,\n",
    "trailing separators": "x,y\n0.5,1234,,\n1.125,-2,\n",
    "English thousands": 'x,y\n0.5,"1,234"\n1.125,-2\n',
    "German thousands": "x;y\n0,5;1.234\n1,125;-2\n",
    "French thousands and minus": "x;y\n0,5;1\u202f234\n1,125;−2\n",
    "full-width forms": "ｘ,ｙ\n０．５,１２３４\n1.125,-2\n",
    "exponents": "x;y\n5,0E-01;1,234E+03\n1,125;-2\n",
}


@both_ways
@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
def test_every_way_of_saving_gives_the_same_numbers(open_table, read, content):
    table = open_table(content)
    assert read(table, "x").dropna().tolist() == [0.5, 1.125]
    assert read(table, "Y").dropna().tolist() == [1234, -2]


@given(st.integers(-(10**12), 10**12), st.sampled_from([",.", ".,", " ,", "'."]))
def test_grouped_digits_read_as_their_value(cents, marks):
    text = f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert readings(text) == {marks[1]: cents / 100}


def test_one_number_has_one_kind_of_grouping():
    assert readings("2 238,991") == {",": 2238.991}
    assert readings("12,34,567") == {".": 1234567}
    assert readings("1.2.3") == readings("10³") == readings("1e999") == {}


@both_ways
@pytest.mark.parametrize(
    "content",
    [
        "x;y\n1;7\n2;1.234\n",
        'x,y\n1,7\n2,"1,234"\n',
        "x;y\nv1;7\n1.0;1,234\n",
        "x;y\n1;0.5\n2;1,234\n3;0,5\n",
    ],
)
def test_an_ambiguous_number_is_named_with_its_line_and_fix(open_table, read, content):
    with pytest.raises(OpjouleError, match=r"line 3: y is '1[.,]234'.*as 1.2340 or 1234"):
        read(open_table(content), "y")


@both_ways
def test_points_are_decimal_in_a_file_of_commas(open_table, read):
    assert read(open_table("x,y\n1,1.234\n"), "y").tolist() == [1.234]


@both_ways
def test_rows_keep_their_lines_and_no_number_is_made_up(open_table, read, monkeypatch):
    monkeypatch.setattr(user_table, "_CHUNK_ROWS", 2)
    values = read(open_table("title\nx,y\na,1\n\nb,n/a\nc,inf\nd,12 mJ\ne\nf,True\ng,2\n"), "y")
    assert values.dropna().to_dict() == {3: 1, 10: 2}
    assert all(math.isnan(values[line]) for line in range(5, 10))


def test_a_cell_of_two_lines_does_not_shift_the_line_numbers(open_table):
    assert open_table('x,y\n"a\nb",1\n007,2\n').text("x").to_dict() == {2: "a\nb", 4: "007"}


def test_a_no_break_space_does_not_make_another_name(open_table):
    assert open_table("x,y\na b,1\na\u00a0b,2\n").text("x").tolist() == ["a b", "a b"]


@both_ways
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,y\n1,2\n0,5,3\n", "line 3: more cells"),
        ("x,y\n0,5,1,5\n", "line 2: more cells"),
        ('x,y\n1,2\n"3,4\n5,6\n', "line 3: a quotation mark"),
        ("x,y,Y\n1,2,3\n", "2 columns named 'y'"),
        ("a,b\n1,2\n", "no column named 'y'. Line 1 has a, b"),
        ("Dear all\n", "begins 'Dear all'. It needs x and y"),
        ("\n", "It is empty"),
        (b"\xd0\xcf\x11\xe0", "Save it as CSV UTF-8, or .xlsx"),
        ("x,y\n1,2\n".encode("utf-16"), "not UTF-8"),
        ("x,y\nµ,2\n".encode("latin-1"), "not UTF-8"),
    ],
)
def test_what_cannot_be_read_is_explained(open_table, read, content, message):
    with pytest.raises(OpjouleError, match=message):
        read(open_table(content), "y")


def test_faults_far_down_a_long_file_are_found(open_table):
    start = "x,y\n" + "1,2\n" * 5000
    for fault, message in [("1,2,5", "more cells"), ("1,2,5,5", "more cells"), ('"1', "a quot")]:
        with pytest.raises(OpjouleError, match=f"line 5002: {message}"):
            chunked(open_table(f"{start}{fault}\n1,2\n"), "y")
    with pytest.raises(OpjouleError, match="not UTF-8"):
        chunked(open_table(start.encode() + b"\xb5,2\n"), "y")


def test_a_file_past_the_limit_is_refused(open_table):
    with pytest.raises(OpjouleError, match="holds 2 MB, and the limit is 1 MB"):
        open_table(bytes(2_000_000), max_bytes=1_000_000)
