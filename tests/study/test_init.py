"""The installed package, far from this checkout."""

import os
import shlex
import shutil
import site
import tomllib

import pytest
from opjoule.study.given import FIRST_RECORD

from opjoule.study.init import STUDY_FILES
from tests.conftest import ROOT
from tests.study.studies import ONE_MODEL, Checkout

PIP = "python -m pip --quiet"
OFFLINE = "--no-deps --no-index --no-build-isolation"


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_package_starts_a_study_that_reaches_its_report(origin, tmp_path):
    source = Checkout(tmp_path / "source")
    shutil.copytree(ROOT / "src", source.root / "src")
    source.run(f"tar -C {shlex.quote(str(ROOT))} -c {' '.join(STUDY_FILES)} | tar -x")
    source.run("git init; git add --all; git commit -m Release")
    package = f"git+{source.root.as_uri()}"
    if origin == "wheel":
        source.run(f"{PIP} wheel {OFFLINE} --wheel-dir .. .")
        package = "opjoule-*.whl"

    # A new environment, which borrows the dependencies but not the checkout's own opjoule.
    machine = Checkout(tmp_path)
    machine.run("python -m venv --without-pip env")
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    (packages / "dependencies.pth").write_text(site.getsitepackages()[0])
    machine.run(f"env/bin/{PIP} install {OFFLINE} --ignore-installed {package}; rm -rf source")

    inactive = {"PATH": os.defpath, "PYTHONPATH": ""}
    Checkout(tmp_path, inactive).run("env/bin/opjoule init 'my study'")
    study = Checkout(tmp_path / "my study", inactive)
    study.set_params(ONE_MODEL)
    study.leave_out_published()
    if origin == "wheel":
        study.run("../env/bin/python -m dvc repro")
        assert "std_conv_12" in (study.root / "reports/report.html").read_text()
    else:
        study.run("../env/bin/python -m dvc repro check")
    assert (study.root / "src/opjoule/study" / FIRST_RECORD.name).exists()
    assert (study.root / "firmware/nano").is_dir()
    assert not (study.root / "src/opjoule/template").exists()
    study.run(f"git add --all; git grep --cached -F {shlex.quote(str(ROOT))}", fails=True)


def test_init_overwrites_nothing(opjoule, tmp_path):
    (tmp_path / "params.yaml").write_text("mine")
    for target in (tmp_path, tmp_path / "params.yaml"):
        done = opjoule("init", target)
        assert done.returncode == 1
        assert "already exists" in done.stderr
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("params.yaml", "mine")]


def test_the_wheel_carries_every_file_of_a_study():
    build = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]
    packed = build["targets"]["wheel"]["force-include"]
    assert packed == {name: f"opjoule/template/{name}" for name in STUDY_FILES}
