"""CMSIS-NN, Arm's kernels for TFLite Micro on a Cortex-M."""
