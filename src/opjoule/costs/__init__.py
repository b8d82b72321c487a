"""What a model costs on a board. `model.CostModel.predict` is the one prediction.

A Linux board prices operators by a fit to measured models (`operator_costs`, `fitting`). A
microcontroller scales the cycles that `runtimes` counts (`kernel_costs`, `calibration`).
"""
