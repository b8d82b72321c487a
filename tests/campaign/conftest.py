from tests.bench.conftest import command, freeze, outside_the_study  # noqa: F401
