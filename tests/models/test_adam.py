from dataclasses import replace

import keras
import numpy as np
from opjoule.models.adam import FusedAdam
from opjoule.models.network import build_network

# An embedding, as its gradient is sparse.
SOURCE = """
from keras.layers import Dense, Embedding

def build(inputs, width, classes):
    return Dense(classes)(Embedding(4, 3)(inputs[:, 0, 0, 0]))
"""


def weights_after_training(recipe, optimizer):
    network = build_network(replace(recipe, source=SOURCE))
    network.compile(optimizer(keras.optimizers.schedules.CosineDecay(0.05, 20)), "mse")
    rng = np.random.default_rng(0)
    inputs = np.ones((4, 32, 32, 3)) * np.arange(4).reshape(4, 1, 1, 1)
    for _ in range(20):
        network.train_on_batch(inputs, rng.normal(size=(4, 10)))
    return np.concatenate([weights.ravel() for weights in network.get_weights()])


def test_it_trains_as_keras_adam_does(recipe):
    expected = weights_after_training(recipe(), keras.optimizers.Adam)
    np.testing.assert_allclose(weights_after_training(recipe(), FusedAdam), expected, atol=1e-4)
