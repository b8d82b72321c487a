"""Microcontrollers: their predictions, their intervals, and calibrating them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import opjoule
from opjoule.costs.calibration import BOARD, Calibration, Observation, Part, calibrate
from opjoule.costs.saved import shipped_board
from opjoule.graph.tflite.builder import Network
from tests.costs.planted import DEPTHWISE, SMALL, STANDARD, codes, network, ratio_of
from tests.graph.graphs import one_operator

M4 = {"board": "cortex-m4", "clock_mhz": 80}


def span(interval):
    return interval[1] / interval[0]


def test_every_microcontroller_tells_equal_macs_apart_and_names_its_basis():
    for board in (each for each in opjoule.boards() if each.basis != "fitted"):
        whose = {"board": board.name, "clock_mhz": None if board.clock_hz else 100}
        standard, depthwise = (opjoule.predict(each, **whose) for each in (STANDARD, DEPTHWISE))
        assert 1.1 < depthwise.latency_s / standard.latency_s < 1.9, board.name
        assert standard.cycles == pytest.approx(standard.latency_s * standard.clock_hz)
        assert (depthwise.basis, depthwise.warnings) == (board.basis, [])
        assert (standard.gross_energy_j is None) == (board.power_w is None)


def test_layers_add_up_and_name_their_kernels():
    result = opjoule.predict(DEPTHWISE, board="stm32f446", per_op=True)
    assert 0.99 < sum(row["cycles"] for row in result.operators) / result.cycles < 1
    assert result.operators[1]["kernel_path"] == "arm_depthwise_conv_3x3_s8"
    assert sum(result.latency_by_operator_s.values()) == pytest.approx(result.latency_s)


def test_floats_cost_more_and_only_a_measured_precision_is_calibrated(tmp_path):
    int8, fp32 = (network(tmp_path / name, 3, 16, name) for name in ("int8", "fp32"))
    small, large = (opjoule.predict(each, board="pico") for each in (int8, fp32))
    assert large.latency_s > 3 * small.latency_s
    assert (small.basis, large.basis) == ("emulated", "calibrated")
    assert small.latency_interval_s[1] > 1.7 * small.latency_s  # as Arduino's old libraries take


def test_another_clock_changes_the_time_and_needs_its_own_power():
    plain = opjoule.predict(SMALL, board="ra6m4")
    slow = opjoule.predict(SMALL, board="ra6m4", clock_mhz=100)
    assert (slow.latency_s, slow.gross_energy_j) == (pytest.approx(2 * plain.latency_s), None)
    powered = opjoule.predict(SMALL, board="ra6m4", clock_mhz=100, power_w=0.04)
    assert powered.gross_energy_j == pytest.approx(0.04 * slow.latency_s)
    assert opjoule.predict(SMALL, board="ra6m4", clock_mhz=200) == plain
    assert opjoule.predict(SMALL, board="esp32s3", clock_mhz=160).gross_energy_j  # as measured


def test_weights_that_outgrow_the_cache_cost_by_where_they_lie(tmp_path):
    net = Network()
    path = net.write(tmp_path / "m.tflite", net.dense(net.input(1, 512), 512))

    def latency_s(**settings):
        return opjoule.predict(path, board="esp32s3", **settings).latency_s

    flash_s, psram_s, ram_s = (latency_s(weights_in=each) for each in ("flash", "psram", "ram"))
    assert latency_s() == flash_s > psram_s > ram_s
    # The flash has its own clock, so waiting for it takes as long on a slower core.
    assert latency_s(clock_mhz=120) == pytest.approx(flash_s + ram_s)


def test_an_operator_with_no_price_is_named_with_its_share(tmp_path):
    path = one_operator("TILE", [(1, 4), (2,)], (1, 8)).write(tmp_path / "m.tflite")
    result = opjoule.predict(path, **M4, per_op=True)
    assert (codes(result), result.incomplete) == (["unpriced_operator"], True)
    assert result.warnings[0].fields == {"operators": ["TILE"], "share": 1}
    assert (result.operators[0]["kernel_path"], result.operators[0]["cycles"]) == (None, None)
    with pytest.raises(opjoule.OpjouleError, match="cannot set a scale"):
        opjoule.predict(SMALL, **M4, scale_by={path: "1ms"})


def test_a_precision_that_no_kernel_runs_gives_no_figure(reference_data):
    with pytest.raises(opjoule.OpjouleError, match=r"no figure.*uint8 layers"):
        opjoule.predict(reference_data / "tflite/mobilenet_v2_1.0_224_uint8.tflite", **M4)


def test_the_very_file_that_st_ran_gets_sts_figures(reference_data):
    file = reference_data / "tflite/mlperf_vww_96_int8.tflite"
    ran = opjoule.predict(file, board="stm32l4r5", per_op=True)
    assert (ran.basis, ran.latency_s, ran.gross_energy_j) == ("measured", 0.0888494, 0.00389457)
    assert sum(row["latency_s"] for row in ran.operators) == pytest.approx(0.0888, rel=0.01)
    assert sum(row["share"] for row in ran.operators) == pytest.approx(1, rel=0.01)
    assert opjoule.predict(file, board="stm32u385").latency_s == pytest.approx(0.0987, rel=1e-3)
    # ST's compiler left out part of it, so no prediction may stand for it in a ratio.
    small_s = opjoule.predict(SMALL, board="stm32l4r5").latency_s
    assert ratio_of(file, SMALL, board="stm32l4r5").value == pytest.approx(ran.latency_s / small_s)
    powered = opjoule.predict(file, board="stm32l4r5", power_w=0.1)
    assert powered.gross_energy_j == pytest.approx(0.00888494)
    for other in ({"clock_mhz": 80}, {"weights_in": "ram"}, {"scale_by": {SMALL: "30ms"}}):
        assert opjoule.predict(file, board="stm32l4r5", **other).basis == "calibrated"


def test_the_nrf52840s_scale_is_that_of_its_siblings_layers(reference_data):
    from benchmarks.predict_microcontrollers import micronas

    model, cases = shipped_board("nrf52840"), micronas("nRF52832")[::7]
    made = [model.kernel_costs.predict_layers(c.layers, "int8", model.board) for c in cases]
    logs = np.log(
        [c.value / p.estimates["latency_s"].value for c, p in zip(cases, made, strict=True)]
    )
    assert abs(logs.mean()) < 0.03


def test_a_ratio_is_surer_than_either_figure():
    own = opjoule.predict(STANDARD, **M4).latency_interval_s
    bare, calibrated, vendor = (
        ratio_of(DEPTHWISE, STANDARD, **whose)
        for whose in (M4, {"board": "stm32l4r5-tflm"}, {"board": "stm32l4r5"})
    )
    assert span(calibrated.interval) < min(1.6, span(bare.interval), span(vendor.interval))
    assert span(bare.interval) < 0.8 * span(own) and calibrated.interval[0] > 1
    assert ratio_of(STANDARD, SMALL, **M4).interval[0] > 1.3
    assert ratio_of(SMALL, SMALL, **M4).interval == (1, 1)


def test_two_readings_decide_and_a_reading_is_not_held_to_a_prediction():
    both = ratio_of(DEPTHWISE, SMALL, **M4, scale_by={SMALL: "182ms", DEPTHWISE: "640ms"})
    assert both.value == pytest.approx(640 / 182) and span(both.interval) < 1.2
    one = ratio_of(DEPTHWISE, SMALL, **M4, scale_by={SMALL: "182ms"})
    assert one.modelled and one.value == pytest.approx(ratio_of(DEPTHWISE, SMALL, **M4).value)


def test_one_latency_sets_the_scale_and_narrows_the_interval():
    known, plain = (opjoule.predict(each, board="esp32s3") for each in (SMALL, STANDARD))
    scaled = opjoule.predict(STANDARD, board="esp32s3", scale_by={SMALL: f"{2 * known.latency_s}s"})
    assert scaled.latency_s == pytest.approx(2 * plain.latency_s)
    assert scaled.gross_energy_j == pytest.approx(2 * plain.gross_energy_j)
    assert span(scaled.latency_interval_s) < 1.5 < 2.5 < span(plain.latency_interval_s)


def test_one_energy_gives_energies_where_no_power_was_known():
    known, plain = (opjoule.predict(each, **M4) for each in (SMALL, STANDARD))
    scaled = opjoule.predict(STANDARD, **M4, scale_by={SMALL: "3.9mJ"})
    assert scaled.gross_energy_j == pytest.approx(3.9e-3 * plain.latency_s / known.latency_s)
    assert scaled.latency_s == plain.latency_s and span(scaled.gross_energy_interval_j) < 1.5


def test_two_rows_with_no_family_calibrate_a_board_and_are_saved(tmp_path):
    slower = {SMALL: 1.3, DEPTHWISE: 2.0}
    times_s = {path: opjoule.predict(path, **M4).latency_s * slower[path] for path in slower}
    rows = [f"{path},{1e3 * time_s},{30 * time_s}" for path, time_s in times_s.items()]
    (tmp_path / "t.csv").write_text("\n".join(["file,latency_ms,gross_energy_mj", *rows]))
    fitted = opjoule.fit(tmp_path / "t.csv", **M4, out=tmp_path / "costs.json")
    own = opjoule.predict(DEPTHWISE, source=tmp_path / "costs.json")
    assert (own.basis, own.latency_s) == ("measured", pytest.approx(times_s[DEPTHWISE], rel=1e-5))
    other, kept = (opjoule.predict(STANDARD, source=s) for s in (fitted, tmp_path / "costs.json"))
    assert kept.latency_interval_s == pytest.approx(other.latency_interval_s, rel=1e-4)
    assert other.gross_energy_j == pytest.approx(0.03 * other.latency_s, rel=0.05)
    # Its kernels are those of SMALL, so it follows that result more than the other.
    assert 1.25 < other.latency_s / opjoule.predict(STANDARD, **M4).latency_s < 1.55
    later = opjoule.predict(STANDARD, source=fitted, scale_by={SMALL: f"{2 * times_s[SMALL]}s"})
    assert later.gross_energy_j / later.latency_s == pytest.approx(0.03, rel=0.05)


def test_two_tables_are_of_the_one_board_that_is_named(tmp_path):
    for name, model in (("a", SMALL), ("b", DEPTHWISE)):
        (tmp_path / f"{name}.csv").write_text(f"file,latency_ms\n{model},120\n")
    costs = opjoule.fit([tmp_path / "a.csv", tmp_path / "b.csv"], **M4)
    assert [score.models for score in costs.kernel_costs.scores()] == [2]


def test_a_vendors_runtime_gets_no_hint_about_cmsis_nns_dispatch():
    own, vendor = (
        opjoule.predict(SMALL, board=name, per_op=True).hints for name in ("ra6m4", "stm32u575")
    )
    assert own and not vendor


def observed(mixes, factors, noise):
    """Models that spend these cycles in two kernels, which are slower by these factors."""
    kernels = [(BOARD, "int8 a"), (BOARD, "int8 b")]
    return [
        Observation(str(at), "int8", list(map(Part, (0, 1), kernels, mix)), mix @ factors * scatter)
        for at, (mix, scatter) in enumerate(zip(mixes, noise, strict=True))
    ]


@settings(max_examples=10)
@given(st.floats(0.2, 5), st.floats(0.6, 1.7))
def test_many_results_recover_each_kernels_factor(scale, second):
    mixes = np.random.default_rng(0).dirichlet([0.5, 0.5], 40) * 1e6
    found = calibrate(Calibration(), observed(mixes, [scale, scale * second], np.ones(40))).factors
    recovered = [found[BOARD] * found[name] for name in ("int8 a", "int8 b")]
    assert recovered == pytest.approx([scale, scale * second], rel=0.02)


def test_intervals_and_the_left_out_error_follow_a_noisy_board():
    rng = np.random.default_rng(1)
    results = observed(rng.dirichlet([1, 1], 340) * 1e6, [1.2, 1.5], rng.lognormal(0, 0.2, 340))
    fitted = calibrate(Calibration(), results[:40])
    ends = np.array([fitted.estimate(each.parts, 2, "int8").interval for each in results[40:]])
    values = np.array([each.value for each in results[40:]])
    assert 0.8 < np.mean((ends[:, 0] < values) & (values < ends[:, 1])) < 0.97
    assert fitted.residuals["int8"].left_out_error == pytest.approx(0.135, abs=0.04)
