import numpy as np
import pytest
from scipy.stats import binomtest

from opjoule.common.errors import OpjouleError
from opjoule.datasets.quality import accuracy_interval, score
from opjoule.datasets.splits import Examples, Split, load_split
from opjoule.datasets.tasks import TASKS


def test_vww_accuracy_by_stratum():
    strata = ["small_person", "small_person", "large_person", "difficult_negative"] * 100
    values = np.zeros((400, 96, 96, 3), np.uint8)
    values[:, 0, 0, 1] = [0, 1, 1, 1] * 100  # the answer that the network will give
    split = Split("vww", "test", Examples(values, strata, strata, [1, 1, 1, 0] * 100), 0, 1)
    assert score("vww", split, lambda inputs: inputs[:, 0, 0, :2]) == {
        "accuracy": 0.5,
        "accuracy_low": pytest.approx(binomtest(200, 400).proportion_ci().low),
        "accuracy_high": pytest.approx(binomtest(200, 400).proportion_ci().high),
        "accuracy_small_person": 0.5,
        "accuracy_large_person": 1.0,
        "accuracy_difficult_negative": 0.0,
    }


def coverage(n_subjects, named):
    """Subjects of 20 to 80 examples, whose own accuracies scatter around 0.8."""
    random, hits = np.random.default_rng(0), []
    for _ in range(400):
        members = np.arange(n_subjects).repeat(random.integers(20, 80, n_subjects))
        correct = random.random(len(members)) < random.beta(4, 1, n_subjects)[members]
        low, high = accuracy_interval(correct, members.tolist() if named else None)
        hits.append(low <= 0.8 <= high)
    return np.mean(hits)


@pytest.mark.parametrize("n_subjects", [3, 8, 40])
def test_intervals_hold_only_if_they_respect_subjects(n_subjects):
    assert 0.93 <= coverage(n_subjects, named=True) < 1
    assert coverage(n_subjects, named=False) < 0.7


def test_few_subjects_bound_what_a_perfect_score_shows():
    correct = np.ones(300, bool)
    assert accuracy_interval(correct, ["a"] * 300) is None
    assert accuracy_interval(correct, list("abc") * 100) == pytest.approx((0.025 ** (1 / 3), 1))
    assert accuracy_interval(correct, None) == pytest.approx((0.025 ** (1 / 300), 1))


def clips_with_errors(errors):
    """Clips of unequal length that an all-zero reconstruction misses by the given mean squares."""
    strata = [stratum for stratum, own in errors.items() for _ in own]
    levels = np.sqrt(np.concatenate(list(errors.values())))
    frames = [5 + 40 * (-index % 3) for index in range(len(levels))]
    values = levels.repeat(frames)[:, None].repeat(128, axis=1)
    return Split("toycar", "test", Examples(values, strata, strata, frames=frames), 0, 1)


def test_auc_is_per_machine_and_per_clip():
    split = clips_with_errors(
        {
            "normal_id_01": range(1, 11),
            "anomaly_id_01": [9.5, 11],  # above 9 and above all 10 normal clips
            "normal_id_02": [100, 200],  # pooling the machines would rank these above machine 1
            "anomaly_id_02": [300],
        }
    )
    partial = 0.5 * (1 + (0.05 - 0.005) / (0.1 - 0.005))  # half found up to 0.1, standardised
    assert score("toycar", split, np.zeros_like) == pytest.approx(
        {"auc": 0.975, "auc_id_01": 0.95, "auc_id_02": 1}
        | {"pauc": (partial + 1) / 2, "pauc_id_01": partial, "pauc_id_02": 1}
        | {"reconstruction_mse": 355 / 12}
    )


def test_normal_clips_alone_have_no_auc():
    split = clips_with_errors({"normal_id_01": [1, 3]})
    assert score("toycar", split, np.zeros_like) == pytest.approx({"reconstruction_mse": 2})


@pytest.mark.slow
def test_outputs_that_are_not_numbers_get_no_score(standins):
    test = load_split(standins / "prepared/cifar10", "test")
    with pytest.raises(OpjouleError, match="not finite"):
        score("cifar10", test, lambda inputs: np.full((len(inputs), 10), np.nan))


@pytest.mark.parametrize("task", ["cifar10", "speech_commands", "vww"])
@pytest.mark.slow
def test_standin_classes_show_in_a_global_average(standins, task):
    def pooled(inputs):
        return inputs.mean(axis=1)[..., 0] if task == "speech_commands" else inputs.mean((1, 2))

    fit, test = (load_split(standins / "prepared" / task, name) for name in ("fit", "test"))
    features, classes = pooled(fit.inputs(slice(None))), TASKS[task].classes
    centres = np.stack([features[fit.labels == label].mean(axis=0) for label in range(classes)])
    nearest = score(task, test, lambda x: -np.square(pooled(x)[:, None] - centres).sum(axis=2))
    assert nearest["accuracy"] > 0.95
    guess = score(task, test, lambda inputs: np.ones((len(inputs), classes)))
    assert guess["accuracy"] == pytest.approx(TASKS[task].chance)


@pytest.mark.slow
def test_standin_anomalies_show_only_after_training(standins):
    fit, test = (load_split(standins / "prepared/toycar", name) for name in ("fit", "test"))
    axes = np.linalg.svd(fit.inputs(slice(None, None, 5)), full_matrices=False).Vh[:2]
    assert score("toycar", test, lambda inputs: inputs @ axes.T @ axes)["pauc"] > 0.95
    untrained = np.random.default_rng(0).normal(0, 0.01, (640, 640))
    for predict in (np.zeros_like, lambda inputs: inputs @ untrained):
        assert score("toycar", test, predict)["auc"] < 0.5
