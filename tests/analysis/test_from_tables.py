import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opjoule.analysis.from_tables import MAX_BYTES, MAX_LINES, read_tables
from opjoule.common.errors import OpjouleError

HEADER = "model,family,macs,energy_mj\n"
CLEAN = HEADER + "a1,conv,1500000,0.25\na2,conv,3000000,0.5\nb1,dense,2000000,1.5\n"


@pytest.fixture
def read(tmp_path):
    def read(text, names=None, predictors=()):
        (tmp_path / "table.csv").write_text(text, encoding="utf-8", newline="")
        return read_tables([tmp_path / "table.csv"], names, predictors)

    return read


def energies(evidence):
    rows = evidence.values("energy_j")
    return [(r.model, r.family, r.macs, round(np.exp(r.log_value), 12)) for r in rows.itertuples()]


EXPECTED = [
    ("a1", "conv", 1.5e6, 0.25e-3),
    ("a2", "conv", 3e6, 0.5e-3),
    ("b1", "dense", 2e6, 1.5e-3),
]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(HEADER, "Model, FAMILY ,MACs,Energy (mJ)\n"),
        CLEAN.replace("a2,conv", "a2,Conv"),
        CLEAN.replace("\n", "\n\n,,,\n"),
        "Energy of each model, March\n\n" + CLEAN,
        CLEAN.replace("1500000", '"1,500,000"').replace("3000000", "3e6"),
        CLEAN.replace(
            "a1,conv,1500000,0.25", "a1,conv,1500000,0.125\nA1,conv,,\na1,conv,1500000,0.5"
        ),
        "model,family,flops,energy µJ\na1,conv,3e6,250\na2,conv,6e6,500\nb1,dense,4e6,1500",
        "energy_j,model,family,macs,energy_mj\n0.00025,a1,conv,1500000,0.25\n"
        "0.0005,a2,conv,3000000,0.5\n0.0015,b1,dense,2000000,1.5\n",
    ],
)
def test_a_table_as_people_save_it_gives_the_clean_result(read, text):
    (evidence,) = read(text)
    assert energies(evidence) == EXPECTED


def test_other_names_are_mapped_and_replace_the_tables_own(read):
    text = CLEAN.replace(HEADER, "Net,Kind,flops,E,energy_j\n")
    (evidence,) = read(text, {"model": "net", "Family": "KIND", "macs": "flops", "energy_mj": "E"})
    assert energies(evidence) == EXPECTED


@pytest.mark.parametrize("heading", ["Model's energy", "Energy per inference (mJ)", "mJ in 10 s"])
def test_a_mapped_heading_may_give_the_same_unit_or_none(read, heading):
    (evidence,) = read(CLEAN.replace("energy_mj", heading), {"energy_mj": heading})
    assert energies(evidence) == EXPECTED


def test_a_boards_temperature_does_not_make_it_another_board(read):
    (evidence,) = read(HEADER[:-1] + ",Board temperature\na,x,1,1,41\na,x,1,4,42\n")
    assert energies(evidence) == [("a", "x", 1, 2e-3)]


def test_an_accent_typed_either_way_is_one_name(read):
    (evidence,) = read(HEADER + "a,caf\u00e9,1,1\nb,cafe\u0301,2,2\n")
    assert evidence.models["family"].tolist() == ["café"] * 2


def test_where_no_family_is_needed_each_model_is_its_own(tmp_path):
    (tmp_path / "t.csv").write_text("model,macs,latency_ms\na,1e6,2\nb,3e6,5\n")
    (evidence,) = read_tables([tmp_path / "t.csv"], needs_family=False)
    assert evidence.models["family"].tolist() == ["a", "b"]


def test_flops_alone_are_explained(read):
    assert "2 × MACs" in read(CLEAN.replace("macs", "flops"))[0].notes[0]


def test_a_column_of_ones_own_can_be_a_predictor(read):
    text = CLEAN.replace("\n", ",7\n").replace(",7", ",Layer count", 1)
    assert "layer count" in read(text)[0].notes[0]
    (evidence,) = read(text, predictors=["Layer count"])
    assert evidence.predictors == ("macs", "layer_count")
    assert evidence.models["layer_count"].tolist() == [7, 7, 7]


def test_unusable_rows_are_counted_and_named(read):
    bad = "c,x,1,0\nd,x,1,-2\ne,x,1,n/a\nf,x,1,\ng,,1,1\n,x,1,1\nh,x,0,1\ni,x,1e300,1\n"
    (evidence,) = read(CLEAN + bad)
    assert energies(evidence) == EXPECTED
    assert {each.what: each.reason.split(", so")[0] for each in evidence.left_out} == {
        "line 5 (c)": "energy_mj is zero (0)",
        "line 6 (d)": "energy_mj is negative (-2)",
        "line 7 (e)": "energy_mj is 'n/a', not a number",
        "line 8 (f)": "energy_mj is empty",
        "line 9 (g)": "no family",
        "line 10 (no name)": "no model name",
        "line 11 (h)": "macs is zero (0)",
        "line 12 (i)": "macs is beyond any real value (1e300)",
    }


def test_an_unusable_predictor_is_named_and_costs_only_that_value(read):
    rows = "a,x,1,1,n/a\nb,x,1,1,-4\nc,x,1,1,\nc,x,1,1,8\n"
    (evidence,) = read(f"{HEADER[:-1]},activation_bytes\n{rows}")
    assert evidence.models["activation_bytes"].fillna(0).tolist() == [0, 0, 8]
    assert {each.what: each.reason.split(", so")[0] for each in evidence.left_out} == {
        "line 2 (a)": "activation_bytes is 'n/a', not a number",
        "line 3 (b)": "activation_bytes is negative (-4)",
    }


def test_a_bad_energy_leaves_its_latency_and_a_bad_status_leaves_nothing(read):
    (evidence,) = read(
        "model,family,macs,energy_j,latency_ms,status\na,x,1,-1,2,OK\nb,x,1,1,2,invalid\n"
    )
    assert evidence.values("energy_j").empty
    assert evidence.values("latency_s")["model"].tolist() == ["a"]


def test_simulated_rows_are_kept_apart(read):
    real, simulated = read(HEADER[:-1] + ",simulated\na,x,1,2,False\na,x,1,8,TRUE\n")
    assert (real.simulated, energies(real)[0][3]) == (False, 2e-3)
    assert (simulated.simulated, energies(simulated)[0][3]) == (True, 8e-3)


def test_several_tables_are_rigs_by_their_names_and_a_copy_counts_once(tmp_path):
    texts = {"pi.csv": CLEAN, "esp.csv": CLEAN.replace("0.25", "0.75")}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    (evidence,) = read_tables([tmp_path / name for name in [*texts, "pi.csv"]])
    assert evidence.trials.groupby("rig").size().to_dict() == {"esp": 3, "pi": 3}


def test_tables_of_one_name_are_rigs_by_their_folders(tmp_path):
    paths = [tmp_path / rig / "results.csv" for rig in ("pi", "esp")]
    for number, path in enumerate(paths):
        path.parent.mkdir()
        path.write_text(f"{CLEAN}c,x,1,{number + 1}")
    assert set(read_tables(paths)[0].trials["rig"]) == {"pi/results", "esp/results"}


@pytest.mark.parametrize(
    ("text", "names", "message"),
    [
        ("", {}, "It is empty"),
        (HEADER, {}, "No row of"),
        (HEADER[:-1] + ",accuracy\na,,1,1,0.9\n", {}, "No row of"),
        (HEADER + "a,x,1,-1\n", {}, r"(?s)No row of.*line 2 \(a\): energy_mj is negative"),
        (CLEAN.replace("family", "kind"), {}, "no column of family.*--column family="),
        (CLEAN.replace("energy_mj", "energy"), {}, "--unit energy="),
        (CLEAN, {"rig": "board"}, "no column named 'board'"),
        (CLEAN, {"board": "rig"}, "opjoule has no such column"),
        (CLEAN + "a1,conv,99,1\n", {}, "line 5: a1 has macs 99, but 1500000"),
        (CLEAN + "a1,dense,1500000,1\n", {}, "line 5: a1 has family dense, but conv"),
        (HEADER[:-1] + ",board\na,x,1,1,pi\na,x,1,2,esp\n", {}, "--column rig=board"),
        (HEADER[:-1] + ",Test board\na,x,1,1,pi\na,x,1,2,esp\n", {}, "'rig=test board'"),
        (HEADER[:-1] + ",BoardID\na,x,1,1,1\na,x,1,2,2\n", {}, "--column rig=boardid"),
        (CLEAN, {"energy_j": "energy_mj"}, "Pass --column energy=energy_mj"),
        (
            CLEAN.replace("energy_mj", "Microjoules per run"),
            {"gross_energy_mj": "Microjoules per run"},
            "'gross_energy=microjoules per run'",
        ),
        (
            CLEAN.replace("energy_mj", "T (ms)"),
            {"energy_mj": "T (ms)"},
            "cannot be read as one of energy",
        ),
        (CLEAN.replace("energy_mj", "E (mWh)"), {"energy_j": "E (mWh)"}, "says mwh"),
        (HEADER[:-1] + ",energy_j\na,x,1,1,1\n", {}, "several columns of energy"),
        (HEADER[:-1] + ",simulated\na,x,1,1,perhaps\n", {}, "Write true or false"),
        ("model;family;macs;energy_j\na;x;1.500;2\n", {}, "may mean 1.5 or 1500"),
        (HEADER + "".join(f"m{n},f{n},1,1\n" for n in range(201)), {}, "201 families"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(read, text, names, message):
    with pytest.raises(OpjouleError, match=message):
        read(text, names)


@pytest.mark.slow
def test_size_limits(read, tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(OpjouleError, match="the limit is 20 MB"):
        read_tables([tmp_path / "huge.csv"])
    with pytest.raises(OpjouleError, match="more than 200,000 lines"):
        read(HEADER + "a,x,1,1\n" * MAX_LINES)


CELLS = st.sampled_from(["", "a", "B", "0", "-1", "2.5", "1e400", "nan", "=1", "true", "3"])


@pytest.mark.slow
@settings(max_examples=15)
@given(st.lists(st.lists(CELLS, min_size=4, max_size=4), max_size=6))
def test_every_row_is_used_or_named(tmp_path_factory, rows):
    path = tmp_path_factory.mktemp("table") / "table.csv"
    path.write_text(CLEAN + "".join(f"m{n}{','.join(row)}\n" for n, row in enumerate(rows)))
    (evidence,) = read_tables([path])
    used = evidence.trials[~evidence.trials["not_positive"]]
    assert len(used) + len(evidence.left_out) == 3 + len(rows)
    assert (used["energy_j"] > 0).all()


@pytest.mark.parametrize("rows", ["", "a.tflite,,1\n"])
def test_a_table_of_files_with_no_usable_row_says_so(read, rows):
    with pytest.raises(OpjouleError, match="No row of"):
        read("file,family,energy_j\n" + rows)
