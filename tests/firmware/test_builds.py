import re
import subprocess

import pytest

from opjoule.bench.targets import esp32s3
from opjoule.runtimes.esp_nn import paths as esp_nn
from tests.firmware.devices import FIRMWARE

pytestmark = pytest.mark.slow
BOARD = FIRMWARE / "esp32s3"
FLASH_BYTES, RAM_BYTES, STACK_BYTES = 30_720, 2_048, 512  # the Nano's, less its bootloader


def test_the_sketch_fits_the_atmega328p(nano_hex):
    sizes = subprocess.check_output(["avr-size", nano_hex.with_suffix(".elf")], text=True)
    text, data, bss = map(int, sizes.splitlines()[1].split()[:3])
    assert 0 < text + data <= FLASH_BYTES
    assert data + bss <= RAM_BYTES - STACK_BYTES


def test_the_core_and_the_esp_idf_glue_compile_for_32_bits(build):
    folder = build("host", "cross", "arm-none-eabi-g++", "tflm").parent
    for name in ("model", "runner", "main"):
        assert (folder / f"{name}.arm.o").read_bytes()[:5] == b"\x7fELF\x01"


def test_the_glue_defines_what_the_linker_is_told_to_wrap(build):
    folder = build("host", "cross", "arm-none-eabi-g++", "tflm").parent
    glue = [folder / f"{name}.arm.o" for name in ("main", "esp_nn_fixes")]
    symbols = subprocess.check_output(["arm-none-eabi-nm", *glue], text=True)
    wrapped = re.findall(r"--wrap=(\w+)", (FIRMWARE / "esp32s3/main/CMakeLists.txt").read_text())
    assert re.findall(r" T __wrap_(\w+)", symbols) == wrapped and len(wrapped) == 2


def settings_of(*names):
    lines = [line for name in names for line in (BOARD / name).read_text().splitlines()]
    return dict(line.split("=") for line in lines if line.startswith("CONFIG_"))


@pytest.mark.parametrize(("extra", "flash_mb"), [([], 8), (["sdkconfig.flash-4mb"], 4)])
def test_the_partitions_fill_the_flash_that_the_image_expects(extra, flash_mb):
    settings = settings_of("sdkconfig.defaults", *extra)
    sizes = [key for key, value in settings.items() if "FLASHSIZE" in key and value == "y"]
    assert sizes == [f"CONFIG_ESPTOOLPY_FLASHSIZE_{flash_mb}MB"]
    table = settings.get("CONFIG_PARTITION_TABLE_CUSTOM_FILENAME", "partitions.csv").strip('"')
    *_, offset, size = (BOARD / table).read_text().splitlines()[-1].split(",")
    assert int(offset, 16) + int(size, 16) == flash_mb * 2**20
    assert int(size, 16) == esp32s3.FLASH_BYTES - (8 - flash_mb) * 2**20


def test_the_rules_are_for_the_stack_and_the_kernels_that_are_built():
    stack = settings_of("sdkconfig.defaults")["CONFIG_ESP_MAIN_TASK_STACK_SIZE"]
    assert int(stack) == esp32s3.STACK_BYTES
    pinned = re.search(r'esp-nn: "==(.*)"', (BOARD / "main/idf_component.yml").read_text())
    assert f"ESP-NN {pinned[1]} " in esp_nn.__doc__
