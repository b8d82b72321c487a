import csv
import json
import shutil

import pytest

from opjoule.cli import main
from opjoule.cli.profile import layer_names
from opjoule.graph.profile import profile_file
from tests.graph.generated import recurrent_network
from tests.graph.graphs import one_operator
from tests.graph.tiny import tiny_model


@pytest.fixture
def folder(tmp_path):
    tiny_model(tmp_path / "small.tflite", width=4)
    tiny_model(tmp_path / "large.tflite", width=16, precision="fp32")
    one_operator("MyKernel", [(1, 4)], (1, 4)).write(tmp_path / "custom.tflite")
    return tmp_path


def test_json_imports_nothing_heavier_than_the_schema(opjoule, folder):
    env = {"PYTHONPROFILEIMPORTTIME": "1"}
    done = opjoule("profile", "--json", "small.tflite", "custom.tflite", cwd=folder, env=env)
    small, custom = json.loads(done.stdout)
    assert small.items() >= profile_file(folder / "small.tflite").totals.items()
    assert (small["file"], small["macs"], small["uncounted_ops"]) == ("small.tflite", 11_552, [])
    assert custom["uncounted_ops"] == ["MyKernel"]
    assert "macs is a lower bound" in done.stderr
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "ai_edge_litert.schema_py_generated" in imported
    assert not imported & {"pandas", "pydantic", "tensorflow", "ai_edge_litert.interpreter"}


def test_files_stand_side_by_side_as_far_as_the_terminal_allows(opjoule, folder):
    files = ["small.tflite", "large.tflite", "custom.tflite"]
    lines = opjoule("profile", *files, cwd=folder, env={"COLUMNS": "55"}).stdout.splitlines()
    assert max(map(len, lines)) <= 55
    assert [line.split() for line in lines if line.startswith("macs")] == [
        ["macs", "11,552", "101,504"],
        ["macs", ">=", "0"],
    ]


def test_per_op_shows_where_the_work_goes(opjoule, folder):
    lines = opjoule("profile", "--per-op", "small.tflite", cwd=folder).stdout.splitlines()
    assert " ".join(lines[2].split()) == "0 t3 CONV_2D 3x3 1x1 1x8x8x4 6,912 59.8% 124 256 448 peak"
    done = opjoule("profile", "--per-op", "--json", "small.tflite", cwd=folder)
    assert [step["macs"] for step in json.loads(done.stdout)[0]["operators"]] == [
        6912,
        0,
        4608,
        0,
        32,
        0,
    ]


@pytest.mark.parametrize("flags", [[], ["--per-op"]])
@pytest.mark.slow
def test_csv_keeps_a_file_name_as_text(opjoule, folder, flags):
    shutil.copy(folder / "small.tflite", folder / "=1+1, é.tflite")
    done = opjoule("profile", "--csv", *flags, "=1+1, é.tflite", cwd=folder)
    rows = list(csv.DictReader(done.stdout.splitlines()))
    assert {row["file"] for row in rows} == {"'=1+1, é.tflite"}
    assert (len(rows), sum(int(row["macs"]) for row in rows)) == (6 if flags else 1, 11_552)


def test_a_bad_file_spares_the_rest_and_shows_in_the_status(opjoule, folder):
    (folder / "cut.tflite").write_bytes((folder / "large.tflite").read_bytes()[:999])
    done = opjoule("profile", "--json", "cut.tflite", "small.tflite", "absent.tflite", cwd=folder)
    assert done.returncode == 1
    assert [each["file"] for each in json.loads(done.stdout)] == ["small.tflite"]
    assert "cut.tflite is cut off" in done.stderr
    assert "absent.tflite does not exist" in done.stderr


@pytest.mark.slow
def test_another_shape(opjoule, folder):
    done = opjoule("profile", "--json", "--shape", "2x16x16x3", "small.tflite", cwd=folder)
    assert json.loads(done.stdout)[0]["macs"] == 8 * (6912 + 4608) + 2 * 32
    assert "as in 1,96,96,3" in opjoule("profile", "--shape", "1,0", "small.tflite").stderr


def test_per_op_shows_a_loops_repeats_and_marks_what_is_unknown(tmp_path, capsys):
    loop = recurrent_network(50).write(tmp_path / "loop.tflite")
    unknown = one_operator("WHERE", [(6,)], (-1, 1)).write(tmp_path / "where.tflite")
    assert main(["profile", "--per-op", str(loop), str(unknown)]) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert any("FULLY_CONNECTED 1x4 50 800 56.8%" in line for line in lines)
    assert any("WHERE 1x1?" in line for line in lines)
    assert "output_bytes 12 ~ 4" in lines


def test_layer_names_keep_what_tells_them_apart():
    names = ["net/block_1/Relu", f"net/{'long/' * 9}block_2/Relu", "Identity"]
    assert layer_names(names) == ["block_1/Relu", "...ng/long/long/block_2/Relu", "Identity"]
