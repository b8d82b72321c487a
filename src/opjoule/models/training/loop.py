"""Training one model. It reads the fitting and validation splits, and never the test split."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from opjoule.common.errors import OpjouleError
from opjoule.common.files import replacing
from opjoule.datasets.splits import Split, load_split
from opjoule.models.training.checkpoint import Epoch, Training, best_epoch
from opjoule.models.training.network import build_network
from opjoule.models.training.recipe import Recipe


def train(recipe: Recipe, splits: Path, training: Training) -> None:
    """Train into `training`, from its last finished epoch. Resuming changes no weight."""
    fit, validation = load_split(splits, "fit"), load_split(splits, "validation")
    settings = recipe.train
    # A shorter last batch would have the step traced twice, which can cost more than the training.
    steps = max(len(fit) // settings.batch_size, 1)
    network = _compiled(recipe, fit, steps * settings.epochs)
    done = len(training.history)
    if done:
        network.load_weights(training.state(done))

    for epoch in range(done + 1, settings.epochs + 1):
        _reseed_layers(network, epoch)
        order = np.random.default_rng([recipe.seed, epoch]).permutation(len(fit))
        batches = _batches(fit, order[: steps * settings.batch_size], settings.batch_size)
        figures = {"loss": float(np.mean([network.train_on_batch(*batch) for batch in batches]))}
        figures |= _validate(network, validation, settings.batch_size)
        if not all(map(math.isfinite, figures.values())):
            raise OpjouleError(f"The loss diverged in epoch {epoch}. Lower its learning_rate.")
        with replacing(training.state(epoch)) as scratch:
            network.save_weights(scratch)
        training.commit(figures)

    network.load_weights(training.state(best_epoch(training.history)))
    with replacing(training.weights) as scratch:
        keras.Model(network.input, network.output).save_weights(scratch)  # less the optimiser
    training.drop_states(keep=set())


def _compiled(recipe: Recipe, fit: Split, steps: int) -> keras.Model:
    # On a CPU, rewriting the graph takes as long as tracing it, and makes no step faster.
    on_cpu = not tf.config.list_physical_devices("GPU")
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": on_cpu})
    schedule = keras.optimizers.schedules.CosineDecay(recipe.train.learning_rate, steps)
    network = build_network(recipe, fit.definition)
    network.compile(keras.optimizers.Adam(schedule), _loss(network, fit), jit_compile=False)
    network.optimizer.build(network.trainable_variables)  # so that its state can be loaded
    return network


def _loss(network: keras.Model, fit: Split) -> Callable[..., Any]:
    """A classifier may end without a softmax, as many do for a microcontroller."""
    loss: Callable[..., Any] = keras.losses.mean_squared_error
    if fit.labels is not None:
        scores = np.asarray(network(fit.inputs([0])))
        logits = bool(scores.min() < 0 or abs(scores.sum() - 1) > 1e-3)
        loss = partial(keras.losses.sparse_categorical_crossentropy, from_logits=logits)
    return loss


def _reseed_layers(network: keras.Model, epoch: int) -> None:
    """Keras does not save how far dropout's random stream has got, so each epoch has its own."""
    for variable in network.non_trainable_variables:
        if variable.name == "seed_generator_state":
            variable.assign([variable.numpy()[0], epoch << 20])


def _batches(split: Split, order: np.ndarray, size: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for start in range(0, len(order), size):
        rows = order[start : start + size]
        inputs = split.inputs(rows)
        yield inputs, inputs if split.labels is None else np.asarray(split.labels[rows])


def _validate(network: keras.Model, validation: Split, batch_size: int) -> Epoch:
    loss = keras.losses.get(network.loss)
    losses, hits = [], []
    for inputs, targets in _batches(validation, np.arange(len(validation)), batch_size):
        outputs = network.predict_on_batch(inputs)
        losses.append(np.asarray(loss(targets, outputs)))
        if validation.labels is not None:
            hits.append(outputs.argmax(axis=1) == targets)
    figures = {"validation_loss": float(np.concatenate(losses).mean())}
    if hits:
        figures["validation_accuracy"] = float(np.concatenate(hits).mean())
    return figures
