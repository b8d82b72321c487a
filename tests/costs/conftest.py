import pytest

from tests.costs import planted


@pytest.fixture(scope="session")
def tables(tmp_path_factory):
    return planted.corpus(tmp_path_factory.mktemp("planted"))
