"""ESP-NN, Espressif's kernels for TFLite Micro on the ESP32-S3."""
