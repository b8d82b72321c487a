"""Finds the most accurate of some Keras models that keep a budget on a Cortex-M4.

Each is priced before it is trained, so that no time goes on one that is over the budget. The task
is scikit-learn's 8×8 digits. Every candidate becomes a run in MLflow, in search.db unless
MLFLOW_TRACKING_URI names another store. Needs `pip install ".[study]"`.
"""

import os
from itertools import product

os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")  # read when MLflow is imported
os.environ.setdefault("MLFLOW_TRACKING_URI", "sqlite:///search.db")

import keras
import mlflow
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import opjoule

BUDGET = {"board": "stm32l4r5-tflm", "deadline_ms": 5, "ram_bytes": 32_000}
CONVOLUTIONS = {"standard": keras.layers.Conv2D, "separable": keras.layers.SeparableConv2D}
WIDTHS = (8, 48)


def build(kind, width):
    layers = [
        keras.Input((8, 8, 1)),
        keras.layers.Conv2D(width, 3, activation="relu"),
        CONVOLUTIONS[kind](width, 3, activation="relu"),
        keras.layers.Flatten(),
        keras.layers.Dense(10, activation="softmax"),
    ]
    return keras.Sequential(layers, name=f"{kind}_{width}")


def validation_accuracy(model):
    digits = load_digits()
    images = digits.images[..., None] / 16
    x, x_valid, y, y_valid = train_test_split(images, digits.target, random_state=0)
    model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", metrics=["acc"])
    model.fit(x, y, epochs=3, verbose=0)
    return model.evaluate(x_valid, y_valid, verbose=0)[1]


keras.utils.set_random_seed(0)
mlflow.set_experiment("search")
accuracies = {}
for kind, width in product(CONVOLUTIONS, WIDTHS):
    model = build(kind, width)
    (row,) = opjoule.compare(model, **BUDGET)
    with mlflow.start_run(run_name=model.name):
        mlflow.log_params({"kind": kind, "width": width, **BUDGET})
        mlflow.set_tags({"basis": row.basis, "within_budget": row.passed})
        mlflow.log_metric("estimated_latency_s", row.latency_s)
        mlflow.log_metric("estimated_gross_energy_j", row.gross_energy_j)
        if row.passed:
            accuracies[model.name] = validation_accuracy(model)
            mlflow.log_metric("float_validation_accuracy", accuracies[model.name])
        else:
            print(f"{model.name} {'; '.join(row.failures)}.")

best = max(accuracies, key=accuracies.get)
print(f"Take {best}: {accuracies[best]:.1%} accurate before quantisation.")
