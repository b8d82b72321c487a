"""Fits the cost models of `pricing`, and scores them on families that they have not seen."""

from opjoule.costs.held_out import held_out_predictions, held_out_table
from opjoule.costs.model import POOR_FIT_ERROR

__all__ = ["POOR_FIT_ERROR", "held_out_predictions", "held_out_table"]
