"""The runtimes of this computer, as a rig's target and as the oracle of a microcontroller's."""

from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from typing import Literal

from opjoule.bench.interfaces import Target
from opjoule.bench.settings import Host, RigSettings, TargetSettings
from opjoule.bench.targets.isolated import IsolatedTarget, Runner
from opjoule.bench.targets.litert import LiteRtRunner
from opjoule.bench.targets.tflm import TflmRunner

_PACKAGES = {"litert": "ai-edge-litert", "tflm": "tflite-micro"}
_ORACLE_TIMEOUT_S = 300.0


class LiteRtSettings(TargetSettings):
    interleaves = True

    def open(self, host: Host) -> Target:
        return _isolated(partial(LiteRtRunner, host.rig.threads), "litert", host)


class TflmSettings(TargetSettings):
    interleaves = True

    def check_fit(self, rig: RigSettings) -> None:
        if rig.threads > 1:
            raise ValueError("threads must be 1, as TFLite Micro has no others")

    def unavailable(self) -> str | None:
        if find_spec("tflite_micro"):
            return None
        return "tflite-micro is not installed: it comes with opjoule[study], on x86-64 Linux only"

    def open(self, host: Host) -> Target:
        return _isolated(TflmRunner, "tflm", host)


def open_oracle() -> Target:
    """TFLite Micro, or without it LiteRT's reference kernels, which differ only in rounding."""
    if TflmSettings().unavailable():
        runner = partial(LiteRtRunner, reference_kernels=True)
        return IsolatedTarget(runner, "litert", {}, None, _ORACLE_TIMEOUT_S)
    return IsolatedTarget(TflmRunner, "tflm", {}, None, _ORACLE_TIMEOUT_S)


def _isolated(
    runner: Callable[[], Runner], runtime: Literal["litert", "tflm"], host: Host
) -> Target:
    software = {_PACKAGES[runtime]: version(_PACKAGES[runtime])}
    timeout_s = host.rig.timeout_s + 3 * host.rig.window_s
    return IsolatedTarget(runner, runtime, software, host.inference_cores(), timeout_s)
