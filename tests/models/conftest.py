import pytest

from opjoule.datasets.acquire import acquire
from opjoule.datasets.prepare import prepare
from opjoule.datasets.settings import DataSettings
from opjoule.models.training.recipe import FamilyCode, Recipe, TrainSettings
from tests.conftest import ROOT


@pytest.fixture(scope="session")
def splits(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cifar10")
    settings = DataSettings(cifar10={"standin_examples": 100})
    acquire("cifar10", settings, 1, folder / "raw", folder / "work", folder)
    prepare("cifar10", settings, 1, folder / "raw", folder / "splits")
    return folder / "splits"


@pytest.fixture(scope="session")
def recipe():
    def make(architecture="std_conv", width=4, task="cifar10", seed=1, source=None):
        path = ROOT / f"src/opjoule/models/families/{architecture}.py"
        settings = TrainSettings(epochs=3, batch_size=30)
        name = f"{architecture}_{width}"
        code = FamilyCode(path.name, {path.name: source.encode() if source else path.read_bytes()})
        return Recipe(name, task, width, code, seed, 1, settings)

    return make
