"""The one way to leave a family out. Every left-out error and jackknife uses these folds."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def folds(groups: ArrayLike, most: int | None = None) -> NDArray[np.bool_]:
    """A row per fold and a column per model, true where the fold leaves the model out.

    Each group is a fold, in sorted order. Past `most` groups, they are dealt out whole among that
    many folds, so that the work of a costly fit grows with the models and not with their square.
    """
    labels, codes = np.unique(np.asarray(groups), return_inverse=True)
    count = min(len(labels), most or len(labels))
    return np.asarray(codes % max(count, 1) == np.arange(count)[:, None])
