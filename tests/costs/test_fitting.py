import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opjoule.costs.fitting import (
    Measurements,
    _usual_width,
    fit_operator_costs,
    held_out_predictions,
    held_out_table,
)
from opjoule.graph.profile import profile_file
from opjoule.graph.tflite.builder import Network
from opjoule.published import tables as published
from opjoule.runtimes.litert import TILES, Work
from tests.costs.planted import INVOCATION_S, MAC_S, operators_of, true_latency_s


def outcomes_of(tables, noise=0.0, seed=0, tile=1):
    models, operators = tables
    scatter = np.exp(np.random.default_rng(seed).normal(0, noise, len(models)))
    return models.assign(value=models["model"].map(true_latency_s(operators, tile)) * scatter)


def fitted(operators, outcomes):
    """The tile that the fit favours, and the prices by kind and unit."""
    found = Measurements.of(operators, outcomes).fit(np.ones(len(outcomes), bool))
    prices = {(k, u): sum(p.by_tile) for k, units in found.prices.items() for u, p in units.items()}
    return TILES[np.argmax(found.tile_weights)], pd.Series(prices)


def test_planted_costs_are_recovered(tables):
    tile, costs = fitted(tables[1], outcomes_of(tables))
    assert tile == 1
    assert costs["convolution", "macs"] == pytest.approx(MAC_S["CONV_2D"], rel=0.02)
    assert costs["vector product", "macs"] == pytest.approx(MAC_S["FULLY_CONNECTED"], rel=0.02)
    assert costs["any", "invocations"] < 2 * INVOCATION_S


def test_left_out_families_are_predicted(tables):
    outcomes = outcomes_of(tables)
    predicted = held_out_predictions(tables[1], outcomes)
    # The pull towards shared prices costs a little accuracy where there is no noise at all.
    np.testing.assert_allclose(predicted[outcomes["model"]], outcomes["value"], rtol=0.03)


@pytest.mark.slow
def test_the_prediction_that_is_scored_is_the_one_that_ships(tables):
    operators, outcomes = tables[1], outcomes_of(tables, noise=0.05)
    scored = held_out_table(operators, outcomes).loc["design3_12"]
    others = outcomes[outcomes["family"] != "design3"].rename(columns={"value": "latency_s"})
    prices = fit_operator_costs(operators, others).prices["int8"]["latency_s"]
    shipped = prices.estimate(Work.of(operators.query("model == 'design3_12'")))
    assert list(scored) == pytest.approx([shipped.value, *shipped.interval])


@pytest.mark.parametrize("tile", [8, 16])
def test_the_rigs_tile_is_found(tables, tile):
    assert fitted(tables[1], outcomes_of(tables, noise=0.01, tile=tile))[0] == tile


@pytest.mark.slow
def test_a_familys_own_values_do_not_reach_its_prediction_or_interval(tables):
    outcomes = outcomes_of(tables, noise=0.05)
    own = outcomes["family"] == "design3"
    altered = outcomes.assign(value=outcomes["value"].mask(own, [3, 1e-9, 40, 1] * 7))
    before, after = (held_out_table(tables[1], each) for each in (outcomes, altered))
    pd.testing.assert_frame_equal(before[own.to_numpy()], after[own.to_numpy()], check_exact=True)
    assert not np.allclose(before["predicted"], after["predicted"])


@pytest.mark.slow
def test_intervals_hold_their_level_and_are_not_idle_wide(tables):
    inside, factors = [], []
    for seed in range(12):
        outcomes = outcomes_of(tables, noise=0.1, seed=seed)
        table = held_out_table(tables[1], outcomes)
        inside += list(outcomes.set_index("model")["value"].between(table["low"], table["high"]))
        factors += list(table["high"] / table["predicted"])
    assert 0.85 <= np.mean(inside) <= 0.98
    assert np.median(factors) < 1.4  # the noise alone needs 1.18, and unfamiliar work widens it


def test_calibration_graphs_are_learned_from_and_not_predicted(tables):
    outcomes = outcomes_of(tables)
    outcomes["role"] = outcomes["role"].where(outcomes["family"] == "design1", "calibration")
    predicted = held_out_predictions(tables[1], outcomes)
    assert list(predicted.index) == list(outcomes["model"][outcomes["role"] != "calibration"])


@pytest.mark.parametrize(
    ("families", "predictions", "intervals"), [(3, 0, 0), (4, 16, 0), (5, 20, 20)]
)
def test_few_families_give_no_fit_or_no_interval(tables, families, predictions, intervals):
    table = held_out_table(tables[1], outcomes_of(tables)[: 4 * families])
    assert (len(table), table["low"].count()) == (predictions, intervals)


def test_models_without_operators_or_a_positive_value_are_left_aside(tables):
    outcomes = outcomes_of(tables)
    outcomes.loc[[0, 1], "value"] = [-1e-6, np.nan]
    operators = tables[1][tables[1]["model"] != outcomes["model"][2]]
    assert list(held_out_predictions(operators, outcomes).index) == list(outcomes["model"][3:])
    assert held_out_predictions(pd.DataFrame(), outcomes).empty


@settings(max_examples=5)
@given(st.integers(0, 1000), st.sampled_from([1e-6, 1e3]))
def test_costs_are_never_negative_and_follow_the_unit(tables, seed, unit):
    outcomes = outcomes_of(tables, noise=1.0, seed=seed)
    _, costs = fitted(tables[1], outcomes)
    _, scaled = fitted(tables[1], outcomes.assign(value=outcomes["value"] * unit))
    assert (costs >= 0).all()
    np.testing.assert_allclose(scaled / unit, costs, rtol=1e-5, atol=1e-18)


def test_kinds_follow_shape_as_well_as_operator(tmp_path):
    net = Network()
    x = net.conv(net.conv(net.input(1, 8, 8, 3), 4), 4, kernel=1)
    x = net.depthwise(net.depthwise(net.depthwise(x, 5), 7), 3, multiplier=2)
    path = net.write(tmp_path / "m.tflite", net.dense(net.mean(net.dense(x, 4)), 2))
    assert Work.of(operators_of(path)).kinds == [
        *("shallow convolution", "matrix product", "depthwise"),
        *("grouped convolution", "grouped convolution"),
        *("matrix product", "reduction", "vector product"),
    ]


@pytest.mark.slow
def test_a_free_layer_does_not_soak_up_the_noise_of_a_small_campaign(tmp_path):
    def pooled(name, design, width):
        net = Network()
        x = net.pool(net.conv(net.input(1, 12 + 6 * design, 16, 3), width))
        for _ in range(1 + design % 3):
            x = net.depthwise(x) if design % 2 else net.conv(x, width)
        return net.write(tmp_path / f"{name}.tflite", x)

    names = {f"m{design}_{width}": (design, width) for design in range(4) for width in (8, 24)}
    operators = pd.concat(operators_of(pooled(name, *each)) for name, each in names.items())
    small, truth = profile_file(pooled("small", 0, 4)), true_latency_s(operators)
    shares = []
    for seed in range(10):
        noise = np.random.default_rng(seed).lognormal(0, 0.05, len(truth))
        outcomes = (truth * noise).rename("latency_s").reset_index()
        outcomes = outcomes.assign(family=outcomes["model"].str[:2], role="user", precision="int8")
        costs = fit_operator_costs(operators.assign(precision="int8"), outcomes)
        estimate = costs.prices["int8"]["latency_s"].estimate(Work.of_steps(small.steps))
        shares.append(estimate.by_step[1] / estimate.value)
    assert np.median(shares) < 0.05 and max(shares) < 0.15, shares


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_measured_energy_of_unseen_families_on_the_pi(precision):
    rows = published.board_results().query(
        "rig == @published.FIRST_RIG and precision == @precision"
    )
    outcomes = rows.assign(value=rows["gross_energy_j"], role="study")
    table = held_out_table(published.operators().query("precision == @precision"), outcomes)
    errors = (table["predicted"] / outcomes.set_index("model")["value"] - 1).abs()
    assert errors.median() < 0.08 and errors.quantile(0.9) < 0.15
    assert errors.filter(like="-v3-").median() < 0.12


def test_a_loop_costs_its_repeats_and_unread_rows_cost_nothing(tables):
    operators = tables[1].query("model == 'design1_12'")
    once = Work.of(operators)
    looped = Work.of(operators.assign(repeats=7, macs=7 * operators["macs"]))
    np.testing.assert_allclose(looped.amounts, 7 * once.amounts)
    table = operators["parameter_bytes"] + 10**6
    embedded = Work.of(operators.assign(parameter_bytes=table, unread_parameter_bytes=10**6))
    np.testing.assert_allclose(embedded.amounts, once.amounts)
    np.testing.assert_allclose(embedded.sizes, once.sizes)


def test_many_sizes_of_one_family_do_not_narrow_the_interval():
    others = np.linspace(0.1, 0.3, 9)
    for sizes in (1, 200):
        misses = np.concatenate([np.full(sizes, 0.01), others])
        owners = np.concatenate([np.zeros(sizes, int), np.arange(1, 10)])
        assert _usual_width(misses, np.zeros_like(misses), owners) == 0.3
