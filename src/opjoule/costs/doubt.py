"""How much wider an interval gets for a model that is unlike those that were measured.

Errors on left-out families cannot show this alone: they never leave the measured range, and hold
only the measured operators. The two rates below are judgements, which docs/verified.md tests.
Widths are half an interval's, in natural logarithms.
"""

from typing import NamedTuple

import numpy as np

from opjoule.common.arrays import Floats

WHOLLY_UNMEASURED = np.log(3)  # for a model that is all work of a kind that nobody measured
_PER_DOUBLING_OUTSIDE = np.log(1.12)
_WIDEST = np.log(100)  # an interval this wide already says that nothing is known


class Experience(NamedTuple):
    """What the measured models were like. `parts` are costs, with the terms on the last axis."""

    largest_shares: Floats  # of a model's cost, by term
    least: Floats  # by entry of SIZES
    most: Floats

    def unmeasured_share(self, parts: Floats) -> Floats:
        """Of each model's cost, what lies beyond the most that any measured model had of a term."""
        return np.asarray(np.maximum(shares(parts) - self.largest_shares, 0).sum(axis=-1))

    def doubt(self, parts: Floats, sizes: Floats | None = None) -> Floats:
        doublings = 0.0
        if sizes is not None:
            own, low, high = (np.log2(np.maximum(x, 1)) for x in (sizes, self.least, self.most))
            doublings = np.maximum(np.maximum(low - own, own - high), 0).max(axis=-1)
        unmeasured = WHOLLY_UNMEASURED * self.unmeasured_share(parts)
        return np.asarray(np.hypot(unmeasured, _PER_DOUBLING_OUTSIDE * doublings))


def shares(parts: Floats) -> Floats:
    return np.asarray(parts / np.maximum(parts.sum(axis=-1, keepdims=True), np.finfo(float).tiny))


def interval_factor(usual_width: float, doubts: Floats) -> Floats:
    """The interval runs from the prediction over this to the prediction times this."""
    return np.exp(np.minimum(np.hypot(usual_width, doubts), _WIDEST))
