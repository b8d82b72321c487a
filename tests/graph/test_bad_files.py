import gzip
import json
import os
import random
import struct
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from opjoule.common.errors import OpjouleError
from opjoule.graph.profile import profile_file
from opjoule.graph.tflite.writer import GraphWriter
from tests.graph.generated import recurrent_network
from tests.graph.graphs import calling, one_operator, ones, profiled
from tests.graph.mutation import mutated
from tests.graph.tiny import tiny_model


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"TFL", "lacks the TFL3 mark"),
        (b"<!DOCTYPE html><html>", "lacks the TFL3 mark"),
        (b"\x89HDF\r\n\x1a\n" + bytes(64), "Keras HDF5.*convert.md#keras"),
        (b"\x08\x07\x12\x07pytorch\x1a\x032.1:\x10", "ONNX.*convert.md#onnx"),
        (b"\x08\x01\x12\xb6\x9c\x03\n", "SavedModel"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (gzip.compress(b"model", mtime=0), "gzip"),
        (b"\xff\xff\xff\x7fTFL3", "cut off or corrupt"),
    ],
)
def test_other_content_is_named(tmp_path, content, cause):
    path = tmp_path / "model.tflite"
    path.write_bytes(content)
    with pytest.raises(OpjouleError, match=f"model.tflite .*{cause}"):
        profile_file(path)


@pytest.mark.parametrize(
    ("members", "recipe"),
    [
        (["metadata.json", "config.json"], "keras"),
        (["model/data.pkl"], "pytorch"),
        (["model/data/weights/weight_0", "model/data/weights/model_config.json"], "pytorch"),
    ],
)
def test_an_archive_is_pointed_to_its_frameworks_recipe(tmp_path, members, recipe):
    with zipfile.ZipFile(tmp_path / "model", "w") as archive:
        for member in members:
            archive.writestr(member, "{}")
    with pytest.raises(OpjouleError, match=f"docs/convert.md#{recipe}"):
        profile_file(tmp_path / "model")
    assert f"## {recipe}\n" in (Path(__file__).parents[2] / "docs/convert.md").read_text().lower()


def test_other_things_at_the_path_are_named(tmp_path):
    with zipfile.ZipFile(tmp_path / "model.keras", "w") as archive:
        archive.writestr("config.json", "{}")
    os.mkfifo(tmp_path / "pipe")
    causes = {
        "model.keras": "Keras",
        "pipe": "not a regular file",
        ".": "folder",
        "no": "not exist",
    }
    for name, cause in causes.items():
        with pytest.raises(OpjouleError, match=cause):
            profile_file(tmp_path / name)


def test_a_file_cut_off_anywhere_is_refused_or_counts_the_same(tmp_path):
    path = tiny_model(tmp_path / "model.tflite")
    content, whole = path.read_bytes(), profile_file(path)
    accepted = []
    for size in (*range(0, len(content), 37), *range(len(content) - 40, len(content))):
        path.write_bytes(content[:size])
        with suppress(OpjouleError):
            assert profile_file(path).steps == whole.steps
            accepted.append(size)
    assert all(size > len(content) - 8 for size in accepted)  # only padding may be missing


@pytest.mark.parametrize(
    ("shape", "cause"),
    [((2**30, 2**30), "absurd shape"), ((1, -7), "absurd shape"), ((1,) * 99, "absurd rank")],
)
def test_absurd_tensors(tmp_path, shape, cause):
    with pytest.raises(OpjouleError, match=cause):
        profiled(one_operator("RELU", [shape], shape), tmp_path)


def test_an_absurd_number_of_tensors_is_refused_unread(tmp_path):
    path = tiny_model(tmp_path / "model.tflite")
    content = bytearray(path.read_bytes())
    table = schema.Model.GetRootAs(content).Subgraphs(0)._tab
    struct.pack_into("<I", content, table.Vector(table.Offset(4)) - 4, 2**31)
    path.write_bytes(content)
    with pytest.raises(OpjouleError, match="limit is 40,000 tensors and operators"):
        profile_file(path)


def test_a_constant_larger_than_its_data(tmp_path):
    writer = one_operator("FULLY_CONNECTED", [(1, 4), ones(3, 4)], (1, 3))
    writer.subgraph.tensors[1].shape = [30_000, 4]
    with pytest.raises(OpjouleError, match="holds only 48 bytes"):
        profiled(writer, tmp_path)


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ([0], "lacks its input 1"),
        ([0, 0], "has shape"),
        ([0, 77], "refers to tensor 77"),
        ([0, -2], "refers to tensor -2"),
        ([2, 1], "cyclic reference: operator 0"),
    ],
)
def test_wrong_references(tmp_path, inputs, cause):
    writer = one_operator("FULLY_CONNECTED", [(1, 1, 4), ones(3, 4)], (1, 3))
    writer.subgraph.operators[0].inputs = inputs
    with pytest.raises(OpjouleError, match=cause):
        profiled(writer, tmp_path)


def test_weights_that_do_not_fit_their_data(tmp_path):
    writer = one_operator("FULLY_CONNECTED", [(1, 5), ones(3, 4)], (1, 3))
    with pytest.raises(OpjouleError, match="does not fit"):
        profiled(writer, tmp_path)


@pytest.mark.parametrize(
    ("writer", "cause"),
    [
        (calling([0]), "subgraph 0 ends up calling itself"),
        (calling([1, 2, 1]), "subgraph 1 ends up calling itself"),
        (calling([9]), "refers to subgraph 9"),
        (calling(range(1, 200)), "limit of 32 levels"),
        (calling(range(1, 31), calls_each=2), "unfolds past 20,000"),
    ],
)
def test_calls_without_end(tmp_path, writer, cause):
    with pytest.raises(OpjouleError, match=cause):
        profiled(writer, tmp_path)


def test_nested_calls_multiply(tmp_path):
    assert profiled(calling([1, 2, 3], calls_each=2), tmp_path).totals["macs"] == 8 * 16


def test_a_table_whose_layout_lies_before_the_file(tmp_path):
    path = tiny_model(tmp_path / "tiny.tflite")
    content = bytearray(path.read_bytes())
    root = struct.unpack_from("<I", content)[0]
    # Counted from the end, as Python would, this is the very place where the layout lies.
    struct.pack_into("<i", content, root, struct.unpack_from("<i", content, root)[0] + len(content))
    path.write_bytes(content)
    with pytest.raises(OpjouleError, match="point outside the file"):
        profile_file(path)


def test_a_scale_that_is_no_number(tmp_path):
    writer = GraphWriter()
    x = writer.tensor((1, 4), "int8", [np.nan])
    writer.ports([x], [x])
    with pytest.raises(OpjouleError, match="scale"):
        profiled(writer, tmp_path)


def survives_mutation(content, path, rounds):
    """Any exception but OpjouleError fails the test. Returns how many were refused."""
    refused, seeded = 0, random.Random(len(content))
    for _ in range(rounds):
        path.write_bytes(mutated(content, seeded))
        try:
            profile = profile_file(path)
        except OpjouleError:
            refused += 1
            continue
        json.dumps([profile.totals, profile.steps, profile.inputs], allow_nan=False)
        assert min(profile.totals.values()) >= 0
    return refused


def test_mutated_tiny_model(tmp_path):
    content = tiny_model(tmp_path / "tiny.tflite", width=2).read_bytes()
    assert 100 < survives_mutation(content, tmp_path / "mutant.tflite", 600) < 600


def test_mutated_loop(tmp_path):
    assert survives_mutation(recurrent_network(5).content(), tmp_path / "mutant.tflite", 200)


@pytest.mark.slow
def test_mutated_third_party_models(reference_data, tmp_path):
    small = [p for p in (reference_data / "tflite").glob("*.tflite") if p.stat().st_size < 100_000]
    refused = [survives_mutation(p.read_bytes(), tmp_path / "mutant.tflite", 60) for p in small]
    assert len(refused) > 10 and all(refused)
