"""A column that splits a trace is known by its values, whatever its heading resembles."""

import pytest

from opjoule.api.integrating import integrate
from opjoule.common.errors import OpjouleError


@pytest.fixture
def run(tmp_path):
    def run(heading, labels, group_of, powers_w=(1, 3)):
        rows = [f"{n},{labels[group_of(n)]},{powers_w[group_of(n)]}" for n in range(100)]
        (path := tmp_path / "t.csv").write_text("\n".join([f"t_s,{heading},p_w", *rows, ""]))
        return integrate(path)

    return run


@pytest.mark.parametrize("heading", ["terminal", "pin", "max_freq"])
def test_channels_stop_under_a_heading_like_a_pins_or_a_spreads(run, heading):
    with pytest.raises(OpjouleError, match=f"--where {heading}=A0"):
        run(heading, ("A0", "A1"), lambda n: n % 2)


@pytest.mark.parametrize(("heading", "labels"), [("node", "01"), ("run", "12")])
def test_runs_and_a_switch_that_moves_once_draw_a_warning(run, heading, labels):
    assert f"differ in {heading!r}" in run(heading, labels, lambda n: n // 50).warnings[0]


def test_a_few_huge_readings_draw_a_warning(run):
    found = run("note", "aa", lambda n: n in (40, 70), powers_w=(0.25, 8388.607))
    assert "2 readings are far above" in found.warnings[0]
