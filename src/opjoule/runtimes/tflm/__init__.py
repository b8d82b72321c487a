"""TensorFlow Lite for Microcontrollers: its interpreter and its reference kernels."""
