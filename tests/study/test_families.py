"""Which models an entry of `families` stands for, and what is said of a wrong one."""

import shutil

import pytest

from opjoule.common.errors import OpjouleError
from opjoule.graph.tflite.builder import Network
from opjoule.study.convert import convert_corpus
from opjoule.study.corpus import models
from opjoule.study.layout import Study
from opjoule.study.params import load_params
from tests.conftest import ROOT
from tests.study.studies import Checkout

FILES = {
    "net.py": b"def build(inputs, classes, **given): ...",
    "broken.py": b"def build(:",
    "net.tflite": b"\x1c\0\0\0TFL3\xff",
    "net.h5": b"\x89HDF",
    **dict.fromkeys(["zoo/a.fp32.tflite", "zoo/a.int8.tflite", "zoo/my net v1.5.keras"], b""),
    **dict.fromkeys(["zoo/._a.tflite", "zoo/README.md", "twice/a.keras", "twice/a.tflite"], b""),
    **dict.fromkeys(["中文/小.fp32.tflite", "中文/大.int8.tflite"], b""),
    **dict.fromkeys(["alike/a+b.fp32.tflite", "alike/a b.int8.tflite"], b""),
}


@pytest.fixture
def study_with(tmp_path):
    shutil.copy(ROOT / "params.yaml", tmp_path)
    for name, content in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)

    def load(**family):
        Checkout(tmp_path).set_params({"families": {"f": {"task": "toycar"} | family}})
        return Study(tmp_path), load_params(Study(tmp_path))

    return load


@pytest.mark.parametrize(
    ("family", "expected"),
    [
        ({"widths": [8], "replicate_seeds": [7]}, {"f_8": 8, "f_8_seed7": 8}),
        (
            {"widths": [8], "parameters": {"alpha": [0.25, 1], "act": "relu"}},
            {
                "f_8_alpha0p25": {"width": 8, "alpha": 0.25, "act": "relu"},
                "f_8_alpha1": {"width": 8, "alpha": 1, "act": "relu"},
            },
        ),
        ({"parameters": {"width": [8]}}, {"f_width8": {"width": 8}}),
        (
            {"parameters": {"k": 3}, "variants": {"s": {"n": [4, 8]}, "x/l": {"n": [9], "k": 5}}},
            {"f_s": {"n": [4, 8], "k": 3}, "f_x_l": {"n": [9], "k": 5}},
        ),
        ({"parameters": {"k": [3]}, "role": "anchor"}, {"f": {"k": 3}}),
    ],
)
def test_built_models_get_their_names_and_arguments(study_with, family, expected):
    corpus = models(*study_with(file="net.py", **family))
    assert {m.name: m.recipe.parameters or m.recipe.width for m in corpus} == expected


def test_trained_files_are_named_and_paired(study_with):
    assert [model.name for model in models(*study_with(file="net.tflite"))] == ["f"]
    found = {model.name: len(model.files) for model in models(*study_with(file="zoo/"))}
    assert found == {"f_a": 2, "f_my_net_v1p5": 1}
    assert {model.name for model in models(*study_with(file="中文"))} == {"f_小", "f_大"}


@pytest.mark.parametrize(
    ("family", "message"),
    [
        ({"file": "net.tflite", "widths": [8]}, "trained already, so take out `widths`"),
        ({"file": "zoo", "replicate_seeds": [1]}, "take out `replicate_seeds`"),
        ({"file": "zoo", "widths": [8]}, "give no widths"),
        ({"file": "net.h5", "widths": [8]}, "not Python in UTF-8"),
        ({"file": "net.h5"}, "no .keras or .tflite file"),
        ({"file": "twice"}, "would both be the model f_a"),
        ({"file": "alike"}, "would both be the model f_a_b"),
        ({"file": "broken.py", "widths": [8]}, "broken.py.*line 1"),
        ({}, "give the `widths`, `parameters` or `variants`"),
        ({"widths": [8], "inputs": "raw"}, "`inputs` is for trained files"),
        ({"widths": [8], "parameters": {"width": 4}}, "is given width already"),
        ({"parameters": {"k": []}}, "give 0 models"),
        ({"parameters": {key: list(range(99)) for key in "abcdef"}}, "a family has 1 to 1,000"),
        ({"parameters": {"k": [3, 3]}}, "two models would be named f_k3"),
    ],
)
def test_a_wrong_family_is_explained(study_with, family, message):
    with pytest.raises(OpjouleError, match=message):
        study_with(**{"file": "net.py"} | family)


def test_a_trained_file_that_does_not_suit_is_named_before_any_work(study_with, tmp_path):
    with pytest.raises(OpjouleError, match=r"net\.tflite"):
        convert_corpus(*study_with(file="net.tflite"))
    for name, width in (("net.tflite", 64), ("zoo/a.fp32.tflite", 640), ("zoo/a.int8.tflite", 640)):
        net = Network("int8")
        net.write(tmp_path / name, net.dense(net.input(1, width), 640))
    with pytest.raises(OpjouleError, match=r"net\.tflite does not suit.*\(1, 64\), not \(1, 640\)"):
        convert_corpus(*study_with(file="net.tflite"))
    with pytest.raises(OpjouleError, match="both the model f_a in int8"):
        convert_corpus(*study_with(file="zoo"))
