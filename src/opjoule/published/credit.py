"""The words that go with the published figures wherever they appear."""

BOARD_NAMES = {
    "pi4": "Raspberry Pi 4",
    "odroid-n2plus": "Odroid N2+",
    "firefly-rk3588s": "Firefly RK3588S",
    "agx-xavier": "Jetson AGX Xavier",
    "agx-orin": "Jetson AGX Orin",
}
RUNTIME_NAMES = {
    "tflite-ruy": "TFLite with ruy kernels",
    "tflite-xnnpack": "TFLite with XNNPACK",
    "armnn-neon": "ArmNN on the CPU",
    "armnn-opencl": "ArmNN on the GPU",
}
WALL_BOUNDARY = (
    "gross energy at the wall, with the power supply, any fan and idle power, and with all cores "
    "free to work"
)
TINY_BOUNDARY = "gross energy at the chip's supply, as each submitter wired it for MLPerf Tiny"
UNVERIFIED = "Result not verified by MLCommons Association."  # beside every figure from MLPerf
MLCOMMONS_NOTICE = (
    f"The energies are derived from MLPerf™ submissions and are no official scores. {UNVERIFIED} "
    "The MLPerf name and logo are trademarks of MLCommons Association in the United States and "
    "other countries."
)
