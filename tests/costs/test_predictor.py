import pytest

from opjoule.common.errors import OpjouleError
from opjoule.costs.predictor import Predictor
from opjoule.graph.profile import profile_file
from opjoule.graph.tflite.builder import Network
from opjoule.graph.tflite.writer import GraphWriter
from tests.costs.planted import (
    MAC_S,
    POWER_W,
    campaign,
    network,
    operators_of,
    true_latency_s,
)


@pytest.fixture(scope="module")
def predictor(tables, tmp_path_factory):
    return Predictor(campaign(tmp_path_factory.mktemp("rig") / "metered", tables, metered=True))


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    """An unmeasured model inside the measured range, and its true latency."""
    path = network(tmp_path_factory.mktemp("new") / "new.tflite", design=11, width=11)
    return profile_file(path), true_latency_s(operators_of(path))["new"]


def width_factor(estimate):
    return estimate.interval[1] / estimate.value


def test_latency_and_energy_with_intervals_and_a_breakdown(predictor, new):
    profile, latency_s = new
    prediction = predictor.predict(profile)
    assert prediction.warnings == []
    truth = {"latency_s": 1, "energy_j": POWER_W, "gross_energy_j": POWER_W + 2.5}
    for outcome, factor in truth.items():
        estimate = prediction.estimates[outcome]
        assert estimate.value == pytest.approx(factor * latency_s, rel=0.02)
        assert estimate.interval[0] < factor * latency_s < estimate.interval[1]
        assert sum(estimate.by_operator.values()) == pytest.approx(estimate.value)
    macs = sum(step.macs for step in profile.steps if step.operator == "DEPTHWISE_CONV_2D")
    depthwise_s = prediction.estimates["latency_s"].by_operator["DEPTHWISE_CONV_2D"]
    assert depthwise_s == pytest.approx(macs * MAC_S["DEPTHWISE_CONV_2D"], rel=0.1)


def test_an_unmeasured_operator_is_named_priced_and_widens_the_interval(predictor, new, tmp_path):
    net = Network()
    path = net.write(tmp_path / "m.tflite", net.lstm(net.input(1, 30, 20), 20))
    prediction = predictor.predict(profile_file(path))
    assert any("has UNIDIRECTIONAL_SEQUENCE_LSTM" in warning for warning in prediction.warnings)
    estimate, macs = prediction.estimates["latency_s"], profile_file(path).totals["macs"]
    assert min(MAC_S.values()) < estimate.value / macs < max(MAC_S.values())
    usual = predictor.predict(new[0]).estimates["latency_s"]
    assert width_factor(estimate) - 1 > 3 * (width_factor(usual) - 1)


def test_a_known_operator_in_an_unmeasured_form_is_named(predictor, tmp_path):
    net = Network()
    path = net.write(tmp_path / "m.tflite", net.depthwise(net.input(1, 9, 9, 2), multiplier=8))
    assert "DEPTHWISE_CONV_2D as grouped" in predictor.predict(profile_file(path)).warnings[0]


@pytest.mark.parametrize(
    ("width", "precision", "words"),
    [
        (2000, "int8", "MACs lie outside"),
        (1, "int8", "MACs lie outside"),
        (14, "fp32", "no costs for fp32"),
    ],
)
def test_an_unmeasured_size_or_precision_is_named(predictor, tmp_path, width, precision, words):
    profile = profile_file(network(tmp_path / "m.tflite", 0, width, precision))
    assert any(words in warning for warning in predictor.predict(profile).warnings)


def test_a_graph_with_no_operators_costs_an_invocation(predictor, tmp_path):
    writer = GraphWriter()
    x = writer.tensor((1,), "int8")
    writer.ports([x], [x])
    prediction = predictor.predict(profile_file(writer.write(tmp_path / "m.tflite")))
    assert list(prediction.estimates["latency_s"].by_operator) == ["(invocation)"]


def test_invalid_trials_are_ignored_and_no_meter_gives_no_energy(tables, new, tmp_path):
    def spoil(trials):
        trials.loc[::3, ["status", "latency_s"]] = ["invalid", 9.0]
        return trials

    prediction = Predictor(campaign(tmp_path / "c", tables, change_trials=spoil)).predict(new[0])
    assert list(prediction.estimates) == ["latency_s"]
    assert prediction.estimates["latency_s"].value == pytest.approx(new[1], rel=0.02)


def test_energy_below_the_detection_limit_is_not_learned_from(tables, new, tmp_path):
    def fade(trials):
        trials.loc[(trials["repetition"] == 1) & (trials["family"] > "design1"), "net_power_w"] = (
            0.001
        )
        return trials

    faint = campaign(tmp_path / "c", tables, metered=True, change_trials=fade)
    prediction = Predictor(faint).predict(new[0])
    assert list(prediction.estimates) == ["latency_s", "gross_energy_j"]
    assert prediction.warnings == ["too few families have a detectable energy_j to predict it"]


def test_three_families_give_no_interval_and_two_no_prediction(tables, new, tmp_path):
    models, operators = tables
    prediction = Predictor(campaign(tmp_path / "three", (models[:12], operators))).predict(new[0])
    assert prediction.estimates["latency_s"].interval is None
    assert "too few families for an interval" in prediction.warnings[-1]
    with pytest.raises(OpjouleError, match="--calibration"):
        Predictor(campaign(tmp_path / "two", (models[:8], operators)))


@pytest.mark.parametrize(
    "damage", [lambda t: t.drop(columns="taps"), lambda t: t.assign(depth="x")]
)
def test_a_damaged_operator_table_is_refused(tables, tmp_path, damage):
    with pytest.raises(OpjouleError, match=r"operators\.csv (lacks some|has 'x' in depth)"):
        Predictor(campaign(tmp_path / "c", (tables[0], damage(tables[1]))))
