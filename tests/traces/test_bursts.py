"""Windows that opjoule finds by itself, by a marker or by the trace's shape."""

import json
import zipfile

import numpy as np
import pytest
from matplotlib.figure import Figure

from opjoule.api.integrating import integrate
from opjoule.cli import main
from opjoule.common.errors import OpjouleError
from opjoule.traces.bursts import find_bursts
from opjoule.traces.trace import steady_trace
from tests.traces.exports import codes, save
from tests.traces.planted import flat_traces, planted, scene, write_trace

ROWS = np.arange(10_001)
BUSY = (ROWS % 1000 > 500) & (ROWS % 1000 <= 550)  # ten bursts of 50 ms in 10 s
CURRENT_UA = 1000 + 9000 * BUSY
NET_J = 9e-3 * 2 * 0.05  # at 2 V


def ppk2_csv(
    folder,
    pins="D0-D7",
    cells=("00000001", "00100001"),
    current_ua=CURRENT_UA,
    header="Timestamp(ms),Current(uA)",
):
    rows = (
        f"{ms},{ua},{cells[int(on)]}" for ms, ua, on in zip(ROWS, current_ua, BUSY, strict=True)
    )
    return save(folder, [f"{header},{pins}", *rows])


def ppk2_session(folder, version=2, spare=b""):
    """As the app writes it: a little-endian float, then big-endian pairs of bits, D0 lowest."""
    samples = np.zeros(len(ROWS), [("ua", "<f4"), ("pins", ">u2")])
    samples["ua"], samples["pins"] = (
        CURRENT_UA,
        np.where(BUSY, 0b1001010101100101, 0b1001010101010101),
    )
    metadata = {
        "metadata": {"samplesPerSecond": 1000, "startSystemTime": 1},
        "formatVersion": version,
    }
    with zipfile.ZipFile(folder / "capture.ppk2", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("session.raw", samples[1:].tobytes() + spare)
        archive.writestr("metadata.json", json.dumps(metadata))
        archive.writestr("minimap.raw", "{}")
    return folder / "capture.ppk2"


def check_ten_bursts(result):
    assert [window.start_s for window in result.windows] == pytest.approx(np.arange(10) + 0.5)
    assert (result.energy_j, result.latency_s) == pytest.approx((NET_J, 0.05))
    assert result.warnings == []


@pytest.mark.parametrize(("seed", "duty"), list(enumerate([0.01, 0.05, 0.3, 0.5, 0.75, 0.9])))
@pytest.mark.slow
def test_auto_finds_planted_bursts_through_drift_and_noise(tmp_path, seed, duty):
    trace, bursts, net_j = planted(seed, duty, noise=0.05, drift=1, count=5)
    rows = map("{},{}".format, trace.time_s, trace.power_w)
    result = integrate(save(tmp_path, ["t_s,p_w", "0,0.1", *rows]), auto=True)
    found = [(window.start_s, window.end_s) for window in result.windows]
    assert np.allclose(found, bursts, atol=0.003)
    assert [window.net_j for window in result.windows] == pytest.approx(net_j, rel=0.02)


@pytest.mark.slow
def test_a_flat_trace_has_no_bursts():
    for power_w in flat_traces(0, 4000).values():
        with pytest.raises(OpjouleError, match="finds no bursts"):
            find_bursts(steady_trace(power_w, 1000))


def test_low_bursts_are_found_beside_high_ones_and_in_blocks(monkeypatch):
    power_w = 0.01 + BUSY * (0.02 + 0.02 * (ROWS // 1000))
    for blocks in (20_000, 1_000):
        monkeypatch.setattr("opjoule.traces.bursts._MOST_BLOCKS", blocks)
        found = find_bursts(steady_trace(power_w[1:], 1000)).edges
        assert np.allclose(found, [(at + 0.5, at + 0.55) for at in range(10)])


@pytest.mark.slow
def test_auto_says_when_it_finds_none_and_still_draws(tmp_path, capsys):
    path, plot = ppk2_csv(tmp_path, current_ua=1000 + ROWS % 3), tmp_path / "flat.png"
    assert main(["integrate", str(path), "--voltage=2", "--auto", f"--plot={plot}"]) == 1
    assert "finds no bursts" in capsys.readouterr().err
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_a_cut_burst_is_broken_and_a_short_one_is_no_inference(tmp_path):
    current_ua = np.where((ROWS < 20) | (abs(ROWS - 3000) < 3), 10_000, CURRENT_UA)
    result = integrate(
        ppk2_csv(tmp_path, current_ua=current_ua, header="t_ms,i_ua"),
        voltage=2,
        auto=True,
        inferences=1,
    )
    assert [window.status for window in result.windows] == ["broken"] + ["ok"] * 11
    assert [window.inferences for window in result.windows[1:]].count(None) == 1
    assert result.energy_j == pytest.approx(NET_J)


@pytest.mark.parametrize(
    ("pins", "cells", "marker"),
    [
        ("D0-D7", ("00000001", "00100001"), "D2"),
        ("D0-D7", ("0000000X", "X000000X"), "d0"),
        ("D0,D1", ("1,1", "1,0"), "D1=0"),
        ("state", ("idle", "Run"), "state=run"),
        ("trigger (V)", ("0.02", "3.28"), "trigger (V)"),
    ],
)
def test_a_marker_gives_the_windows(tmp_path, pins, cells, marker):
    check_ten_bursts(
        integrate(ppk2_csv(tmp_path, pins, cells), voltage=2, marker=marker, inferences=1)
    )


def test_nordics_own_file_reads_as_its_csv(tmp_path):
    path = ppk2_session(tmp_path)
    check_ten_bursts(integrate(path, voltage=2, marker="D2", inferences=1))
    check_ten_bursts(integrate(path, voltage=2, auto=True, inferences=1))
    for options, message in [
        ({"voltage": None}, "--voltage 3.3"),
        ({"marker": "D7"}, "always on"),
        ({"marker": "D1"}, "never on"),
        ({"marker": "D8"}, "pins D0 to D7"),
        ({"rate": 10}, "sampled at 1000 Hz"),
        ({"auto": True, "marker": "D2"}, "only one of"),
        ({"plot": path}, "ending in .png"),
    ]:
        with pytest.raises(OpjouleError, match=message):
            integrate(path, **{"voltage": 2} | options)


def test_a_damaged_or_newer_session_is_refused(tmp_path):
    for options, message in [({"version": 3}, "version 3"), ({"spare": b"1"}, "cut short")]:
        with pytest.raises(OpjouleError, match=message):
            integrate(ppk2_session(tmp_path, **options), voltage=2)
    path = ppk2_session(tmp_path)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(OpjouleError, match="Save it again"):
        integrate(path, voltage=2)


@pytest.mark.parametrize(
    ("options", "warning"),
    [
        ({"inferences": 10}, "mostly_idle"),
        ({"window": (0.5, 0.53)}, "cuts_burst"),
        ({"window": (0.5, 0.55), "idle": (1, 2)}, "busy_idle"),
        ({"auto": True, "inferences": 10}, "count_of_windows"),
    ],
)
def test_a_misplaced_window_draws_a_warning(tmp_path, options, warning):
    assert codes(integrate(ppk2_session(tmp_path), voltage=2, **options)) == [warning]


@pytest.mark.slow
def test_the_results_attributes_are_the_keys_of_the_json(tmp_path, capsys):
    path, plot = ppk2_session(tmp_path), tmp_path / "trace.svg"
    flags = ["--voltage=2", "--auto", "--inferences=1", "--json", f"--plot={plot}"]
    assert main(["integrate", str(path), *flags]) == 0
    printed = json.loads(capsys.readouterr().out)
    result = integrate(str(path), voltage=2, auto=True, inferences=1)
    assert printed.pop("windows") == [vars(window) for window in result.windows]
    assert printed == {key: getattr(result, key) for key in printed}
    assert "idle power taken off" in plot.read_text()


def auto(folder, parts, inferences=1, **options):
    """Of a trace at 1 kHz that holds each (samples, watts) in turn, with a little noise."""
    power_w = np.repeat([w for _, w in parts], [n for n, _ in parts])
    power_w = power_w * np.random.default_rng(0).normal(1, 0.005, len(power_w))
    path = write_trace(folder / "trace.bin", power_w)
    return integrate(path, auto=True, inferences=inferences, **options)


SLEEP, AWAKE, WORK = (300, 0.001), (200, 0.02), (50, 0.3)


@pytest.mark.parametrize("cycle", [[AWAKE, WORK, AWAKE], [AWAKE, AWAKE, WORK], [WORK, (400, 0.02)]])
def test_a_wake_cycle_is_one_window_and_its_levels_are_named(tmp_path, cycle):
    result = auto(tmp_path, [SLEEP, *[*cycle, SLEEP] * 4])
    assert (result.gross_energy_j, result.latency_s) == pytest.approx((0.023, 0.45), rel=0.002)
    assert result.warnings[-1].fields["levels_w"] == pytest.approx([0.001, 0.02, 0.3], rel=0.01)


def test_several_peaks_on_each_plateau_stop_with_the_levels(tmp_path):
    with pytest.raises(OpjouleError, match=r"3 levels: 1.00 mW, 20.0 mW and 300 mW.*--window"):
        auto(tmp_path, [SLEEP, *[AWAKE, WORK, AWAKE, WORK, AWAKE, SLEEP] * 3])


@pytest.mark.parametrize(
    ("parts", "gross_j"),
    [
        ([SLEEP, (400, 0.4), *[SLEEP, WORK] * 6], 0.015),  # a start-up
        ([SLEEP, (400, 9.0), *[SLEEP, WORK] * 6], 0.015),  # one that dwarfs the work
        ([(500, 0.0001), *[AWAKE, WORK] * 6, AWAKE], 0.015),  # off at first
        ([SLEEP, (3000, 0.35), *[SLEEP, WORK] * 10], None),  # or one run, and then a timer's ticks
        ([*[SLEEP, WORK] * 4, SLEEP, (3000, 0.35)], None),
        ([SLEEP, WORK, SLEEP, (50, 0.38)] * 4, None),  # two kinds in turn
        ([SLEEP, WORK, SLEEP, (120, 0.3)] * 4, None),
    ],
)
def test_other_bursts_never_pass_for_the_inferences(tmp_path, parts, gross_j):
    result = auto(tmp_path, [*parts, parts[-2]])
    assert result.gross_energy_j == (gross_j and pytest.approx(gross_j, rel=0.01))
    assert ("no_median" in codes(result)) == (gross_j is None)


@pytest.mark.parametrize("kind", ["wake cycles", "start-up", "second kind", "layers"])
@pytest.mark.slow
def test_seeded_scenes_give_the_right_figure_or_none(tmp_path, kind):
    figures = 0
    for power_w, gross_j in (scene(kind, seed) for seed in range(4)):
        result = integrate(write_trace(tmp_path / "trace.bin", power_w), auto=True, inferences=1)
        assert result.gross_energy_j in (None, pytest.approx(gross_j, rel=0.02))
        figures += result.gross_energy_j is not None
    assert figures >= 3


@pytest.mark.slow
def test_brief_bursts_are_found_in_a_trace_too_long_to_search_whole(tmp_path, monkeypatch):
    monkeypatch.setattr("opjoule.traces.bursts._MOST_BLOCKS", 1 << 13)
    result = auto(tmp_path, [(37, 0.01), (8, 0.04)] * 2000 + [(37, 0.01)])
    assert (len(result.windows), result.latency_s) == (2000, pytest.approx(0.008))


def test_a_window_too_short_for_a_ppk2s_smoothing_is_broken(tmp_path):
    for path in (ppk2_session(tmp_path), ppk2_csv(tmp_path)):
        result = integrate(path, voltage=2, window=[(0.5, 0.505), (1.5, 1.55)])
        assert [window.status for window in result.windows] == ["broken", "ok"]
    other_meter = ppk2_csv(tmp_path, header="t_ms,i_ua")
    assert integrate(other_meter, voltage=2, window=(0.5, 0.505)).windows[0].status == "ok"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["plot.png", "plot.SVG", "plot.pdf"])
def test_a_plot_replaces_only_an_earlier_plot(tmp_path, name):
    path, plot = ppk2_session(tmp_path), tmp_path / name
    Figure().savefig(plot)
    before = plot.read_bytes()
    with pytest.raises(OpjouleError, match="no earlier plot"):
        integrate(path, voltage=2, plot=plot)
    assert plot.read_bytes() == before
    plot.unlink()
    integrate(path, voltage=2, plot=plot)
    before = plot.read_bytes()
    integrate(path, voltage=2, plot=plot, auto=True)
    assert plot.read_bytes() != before


@pytest.mark.parametrize(
    "options",
    [
        {"trace": bytearray(b"1")},
        {"trace": "absent.csv"},
        {"window": "2:12"},
        {"idle": 5},
        {"inferences": 2.5},
        {"voltage": "high"},
        {"column": "power=x"},
    ],
)
def test_bad_arguments_raise_the_declared_error(tmp_path, options):
    with pytest.raises(OpjouleError):
        integrate(**{"trace": ppk2_session(tmp_path), "voltage": 2} | options)
