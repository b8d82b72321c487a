"""The example of docs/study.md: a task, a family and trained files of the user's own."""

import os
import shutil
import site

import pandas as pd
import pytest
from PIL import Image

from opjoule.datasets.splits import load_split
from opjoule.records.freeze import open_freeze
from tests.conftest import ROOT
from tests.study.studies import SMALL, Checkout, documented, stages_run

pytestmark = pytest.mark.slow

PIP = "python -m pip --quiet"
OFFLINE = "--no-deps --no-index --no-build-isolation"
INACTIVE = {"PATH": os.defpath, "PYTHONPATH": ""}


def install_wheel(folder):
    """A new environment, which borrows the dependencies but not the checkout's own opjoule."""
    machine = Checkout(folder, {"PYTHONPATH": "", "CHECKOUT": ROOT})
    machine.run(f'{PIP} wheel {OFFLINE} "$CHECKOUT"; python -m venv --without-pip env')
    (packages,) = folder.glob("env/lib/*/site-packages")
    (packages / "dependencies.pth").write_text(site.getsitepackages()[0])
    machine.run(f"env/bin/{PIP} install {OFFLINE} --ignore-installed opjoule-*.whl")
    shutil.copy(shutil.which("dvc", path=machine.env["PATH"]), folder / "env/bin")
    return folder / "env/bin"


def write_photos(splits, folder):
    """A prepared image task as a folder for each class, with the test images kept apart."""
    for name, part in (("fit", "train"), ("validation", "train"), ("test", "test")):
        examples = load_split(splits, name).examples
        for row, (pixels, label) in enumerate(zip(examples.values, examples.strata, strict=True)):
            (folder / part / label).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(folder / part / label / f"{name}-{row}.png")


def start_example(folder, splits, trained):
    """From a wheel, whose environment is never activated."""
    root, scripts = folder / "my study", install_wheel(folder)
    study = Checkout(root, INACTIVE | {"SCRIPTS": scripts})
    study.run('"$SCRIPTS/opjoule" init .; mkdir trained')
    (source,), (params,) = documented("study.md", "python"), documented("study.md", "yaml")
    (root / "families/wide_kernel.py").write_text(source)
    (root / "params.yaml").write_text(params)
    shutil.copyfile(trained, root / "trained/resnet.tflite")
    write_photos(splits, root / "photos")
    return study


def test_the_documented_study_runs_from_a_wheel_and_dvc_watches_its_own_files(finished, tmp_path):
    converted, splits = finished.root / "artifacts/converted", finished.root / "artifacts/splits"
    study = start_example(tmp_path, splits / "cifar10", converted / "dw_conv_32.fp32.tflite")
    study.leave_out_published()
    root = study.root
    (root / "my pair's").mkdir()
    for precision in ("fp32", "int8"):
        shutil.copy(converted / f"std_conv_12.{precision}.tflite", root / "my pair's")
    study.set_params(
        {
            "workers": 1,
            "convert": {"calibration_examples": 30, "extra_precisions": ["fp16"]},
            "families.wide_kernel.parameters": {"width": [8], "kernel": 3},
            "families.wide_kernel.replicate_seeds": [7],
            "families.pair": {"task": "photos", "file": "my pair's"},
            "analysis.pairs": [["wide_kernel_width8", "pair_std_conv_12"]],
            "waivers": {"resnet": "this file was not trained on raw pixels"},
            "scales.mine.rigs.host": SMALL["scales.demo.rigs.host"],
        }
    )
    study.run(".bin/dvc repro")

    built = ("wide_kernel_width8", "wide_kernel_width8_seed7")
    expected = {(model, each) for model in built for each in ("fp32", "int8", "fp16")}
    expected |= {("resnet", "fp32"), ("pair_std_conv_12", "fp32"), ("pair_std_conv_12", "int8")}
    trials = pd.read_csv(root / "artifacts/campaigns/host/trials.csv").query("status == 'ok'")
    assert set(zip(trials["model"], trials["precision"], strict=True)) == expected
    frozen = {a.model: a for a in open_freeze(root / "artifacts/freeze").manifest.artifacts}
    assert (frozen["resnet"].bank, frozen["resnet"].role) == ("banks/photos.raw.npy", "anchor")
    assert frozen[built[1]].replicate_of == built[0]
    assert len(set(study.hashes("artifacts/checkpoints/*/*.h5").values())) == 2
    quality = pd.read_csv(root / "reports/quality.csv")
    assert quality.query("model != 'resnet'")["passed"].all() and not quality["standin"].any()
    assert "pair_std_conv_12" in (root / "reports/report.html").read_text()

    shutil.copyfile(converted / "std_conv_16.int8.tflite", root / "trained/resnet.tflite")
    assert "1 models to convert, 3 unchanged" in study.run(".bin/dvc repro convert")
    (digest,) = study.hashes("trained/*").values()
    assert list(study.hashes("artifacts/converted/resnet.*.tflite").values()) == [digest]

    # A teammate who lacks the photos works from DVC's copy, and their owner's edits are seen.
    assert stages_run(study.run("mv photos ../photos; .bin/dvc repro prepare")) == []
    photo, *_ = sorted(root.parent.glob("photos/test/cat/*"))
    photo.rename(photo.parents[1] / "dog" / photo.name)
    before = load_split(root / "artifacts/splits/photos", "test").examples.strata.count("dog")
    output = study.run("mv ../photos photos; .bin/dvc repro prepare")
    assert stages_run(output) == ["acquire", "prepare@photos"]
    after = load_split(root / "artifacts/splits/photos", "test").examples.strata.count("dog")
    assert after == before + 1
