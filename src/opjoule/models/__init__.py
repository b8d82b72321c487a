"""Architectures, training and conversion: the only importer of TensorFlow."""
