"""What a model costs on a board. `model.CostModel.predict` is the one prediction.

A Linux board prices operators by a fit to measured models (`operator_costs`, `fitting`). A
microcontroller scales the cycles that `runtimes` counts (`kernel_costs`, `calibration`).
"""

from opjoule.costs.fitting import held_out_predictions  # noqa: F401  # MOVED
from opjoule.costs.operator_costs import POOR_FIT_ERROR  # noqa: F401  # MOVED
