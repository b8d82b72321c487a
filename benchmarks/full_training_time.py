"""An estimate of the time to train at `scale: full` on one core: timed steps times their number.

Each model takes a few steps on random inputs, at the full scale's batch size.
"""

import time
from collections import Counter
from pathlib import Path

import numpy as np

from opjoule.datasets.tasks import TASKS
from opjoule.models.training.network import build_network
from opjoule.models.training.recipe import Recipe
from opjoule.study.corpus import members
from opjoule.study.layout import Study
from opjoule.study.params import load_params

# ToyCar has 3,600 fitting clips of 196 windows each.
FITTING_ROWS = {"cifar10": 45_000, "speech_commands": 36_923, "vww": 16_000, "toycar": 705_600}
TIMED_STEPS = 3


def main() -> None:
    study = Study(Path(__file__).parents[1])
    hours: Counter[str] = Counter()
    for member in members(study, load_params(study).model_copy(update={"scale": "full"})):
        recipe = member.recipe
        steps = recipe.train.epochs * (FITTING_ROWS[recipe.task] // recipe.train.batch_size)
        hours[recipe.task] += steps * _step_s(recipe) / 3600
    for task, task_hours in [*hours.items(), ("all", hours.total())]:
        print(f"{task}: {task_hours:.1f} core-hours")


def _step_s(recipe: Recipe) -> float:
    task, size = TASKS[recipe.task], recipe.train.batch_size
    inputs = np.random.default_rng(0).normal(size=(size, *task.input_shape)).astype(np.float32)
    targets = np.arange(size) % task.classes if task.classes else inputs
    network = build_network(recipe)
    network.compile("adam", "sparse_categorical_crossentropy" if task.classes else "mse")
    network.train_on_batch(inputs, targets)  # traces the graph
    start_s = time.process_time()
    for _ in range(TIMED_STEPS):
        network.train_on_batch(inputs, targets)
    return (time.process_time() - start_s) / TIMED_STEPS


if __name__ == "__main__":
    main()
