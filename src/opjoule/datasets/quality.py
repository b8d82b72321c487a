"""How well a network does its task."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opjoule.common.errors import OpjouleError
from opjoule.datasets.splits import Split

Predict = Callable[[NDArray[np.float32]], Any]

PARTIAL_AUC_MAX_FPR = 0.1
_BATCH_ROWS = 256
_TAIL = 0.025  # on each side of an interval


def score(task: str, split: Split, predict: Predict) -> dict[str, float]:
    """The task's metrics, with `accuracy_low` and `accuracy_high` where there is an interval.

    A ToyCar split with no anomalies has only its reconstruction error.
    """
    strata = np.array(split.examples.strata)
    batches = _batches(split, predict)
    if split.labels is None:
        errors = np.concatenate([np.square(out - given).mean(axis=1) for given, out in batches])
        clips = split.example_of_row
        return _anomaly_metrics(np.bincount(clips, errors) / np.bincount(clips), strata)
    correct = _chosen_classes(np.concatenate([out for _, out in batches])) == split.labels
    metrics = {"accuracy": float(correct.mean())}
    if interval := accuracy_interval(correct, split.examples.subjects):
        metrics["accuracy_low"], metrics["accuracy_high"] = interval
    if split.definition.scored_by_stratum:
        for stratum in np.unique(strata):
            metrics[f"accuracy_{stratum}"] = float(correct[strata == stratum].mean())
    return metrics


def accuracy_interval(
    correct: NDArray[np.bool_], subjects: Sequence[str] | None
) -> tuple[float, float] | None:
    """The Clopper-Pearson 95% interval, on as many independent examples as these are worth.

    One subject's examples are right or wrong together, so they count for less. Their worth is the
    binomial variance over the variance between subjects, shrunk for having few subjects to tell
    that from, as in Korn and Graubard's method for surveys. One subject gives no interval.
    """
    from scipy.special import betaincinv, stdtrit  # a slow import

    accuracy, effective = correct.mean(), float(len(correct))
    if subjects:
        _, members = np.unique(subjects, return_inverse=True)
        if (count := members.max() + 1) < 2:
            return None
        residuals = np.bincount(members, correct - accuracy) / len(correct)
        variance = np.square(residuals).sum() * count / (count - 1)
        least = 1 / np.square(np.bincount(members) / len(correct)).sum()  # each subject as one
        if 0 < accuracy < 1:
            shrinking = (stdtrit(len(correct) - 1, 1 - _TAIL) / stdtrit(count - 1, 1 - _TAIL)) ** 2
            worth = accuracy * (1 - accuracy) / max(variance, 1e-12)
            effective = max(min(worth, effective) * shrinking, least)
        else:  # nothing shows how much subjects differ
            effective = least
    right, wrong = effective * accuracy, effective * (1 - accuracy)
    low = betaincinv(right, wrong + 1, _TAIL) if right else 0
    high = betaincinv(right + 1, wrong, 1 - _TAIL) if wrong else 1
    return float(low), float(high)


def _chosen_classes(scores: np.ndarray) -> np.ndarray:
    """A lone score is the second class's probability, or its logit if any lies outside 0 to 1."""
    if scores.shape[1] > 1:
        return np.asarray(scores.argmax(axis=1))
    return np.asarray(scores[:, 0] > (0.5 if 0 <= scores.min() <= scores.max() <= 1 else 0))


def _batches(split: Split, predict: Predict) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for start in range(0, len(split), _BATCH_ROWS):
        inputs = split.inputs(slice(start, start + _BATCH_ROWS))
        outputs = np.asarray(predict(inputs), np.float64).reshape(len(inputs), -1)
        if not np.isfinite(outputs).all():
            raise OpjouleError(
                f"The network's outputs on the {split.name} split of {split.task} are not finite, "
                "so its training diverged. Lower its learning rate and train it again."
            )
        yield inputs, outputs


def _anomaly_metrics(clip_errors: np.ndarray, strata: np.ndarray) -> dict[str, float]:
    """AUC and standardised partial AUC for each machine, and their plain means, as in DCASE."""
    from sklearn.metrics import roc_auc_score  # a slow import that only this task needs

    states, _, machines = np.char.partition(strata, "_").T
    anomalous = states == "anomaly"
    metrics: dict[str, float] = {}
    if anomalous.any():
        for metric, max_fpr in (("auc", None), ("pauc", PARTIAL_AUC_MAX_FPR)):
            areas = {}
            for machine in np.unique(machines):
                own = machines == machine
                area = roc_auc_score(anomalous[own], clip_errors[own], max_fpr=max_fpr)
                areas[f"{metric}_{machine}"] = float(area)
            metrics |= {metric: float(np.mean(list(areas.values()))), **areas}
    return metrics | {"reconstruction_mse": float(clip_errors[~anomalous].mean())}
