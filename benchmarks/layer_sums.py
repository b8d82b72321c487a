"""A model's layers, each measured alone, must sum to about the whole model.

The target is 10% on host-tflm and 25% on host, for the median of the four MLPerf Tiny models. It
needs OPJOULE_REFERENCE_DATA.

    python -m benchmarks.layer_sums [--window S]
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path
from statistics import median

from opjoule.api.measuring import measure

MODELS = ("ad01_int8", "kws_ref_model", "pretrainedResnet_quant", "vww_96_int8")
TARGETS = {"host": 0.25, "host-tflm": 0.10}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--window", type=float, default=0.1)
    settings, missed = {"window_s": parser.parse_args().window}, False
    data = Path(os.environ["OPJOULE_REFERENCE_DATA"], "tflite")
    files = [data / f"mlperf_{name}.tflite" for name in MODELS]
    for rig, target in TARGETS.items():
        with tempfile.TemporaryDirectory() as folder:
            results = measure(files, rig=rig, out=folder, per_op=True, settings=settings).results
        errors = []
        for model in results:
            errors.append(model.layers_latency_s / model.latency_s - 1)
            alone_s = sum(layer.alone_latency_s for layer in model.layers)
            print(
                f"  {model.model}: {model.latency_s * 1e6:,.1f} µs; its {len(model.layers)} layers "
                f"{errors[-1]:+.1%}, or {alone_s / model.latency_s - 1:+.1%} with their own calls"
            )
        error = median(map(abs, errors))
        print(f"{rig}: a median of {error:.1%} (target {target:.0%})", flush=True)
        missed |= error > target
    sys.exit(int(missed))


if __name__ == "__main__":
    main()
