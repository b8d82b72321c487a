"""Every INT8 artifact through the real firmware core, under ASan and UBSan, over a pty.

Needs .ci/install-firmware and OPJOULE_TFLM. Usage: python -m benchmarks.firmware_core [FREEZE]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from opjoule.bench.targets.tflm import tflm_outputs
from opjoule.campaign.workloads import frozen_workloads
from opjoule.records.freeze import open_freeze
from tests.firmware.devices import lacking, make, serial_target, start_core
from tests.firmware.oracles import direct_outputs, with_first_dense_scales


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("freeze", type=Path, nargs="?", default=Path("artifacts/freeze"))
    parser.add_argument("--examples", type=int, default=12)
    args = parser.parse_args()
    if why := lacking("make", "g++", "tflm"):
        raise SystemExit(why)
    workloads = frozen_workloads(open_freeze(args.freeze), ["int8"])
    per_tensor, as_binding, as_fork, as_rescaled = 0, 0, 0, 0
    with tempfile.TemporaryDirectory() as scratch:
        runner, direct = (make("host", Path(scratch), goal) for goal in ("runner", "direct"))
        with start_core(runner) as core, serial_target(core) as target:
            for workload in workloads:
                (bank,), path = workload.inputs(), workload.path
                deployment = target.load(path, [bank])
                found, inputs = target.outputs(args.examples).ravel(), bank[: args.examples]
                as_fork += np.array_equal(found, direct_outputs(direct, path, inputs))
                rescaled = with_first_dense_scales(path, Path(scratch, "rescaled.tflite"))
                same = np.array_equal(found, tflm_outputs(rescaled or path, inputs).ravel())
                per_tensor += not rescaled
                as_binding += same and not rescaled
                as_rescaled += same and bool(rescaled)
                held = f"{deployment.examples} examples held"
                print(f"{workload.model:22} arena {deployment.arena_bytes:7,} bytes, {held}")
    total = len(workloads)
    print(f"Equal outputs on {args.examples} examples each, with no sanitizer report (target: all)")
    print(f"  to the host's library called directly: {as_fork} of {total}")
    print(f"  to the binding, without a per-channel FULLY_CONNECTED: {as_binding} of {per_tensor}")
    print(f"  to the binding given that layer's first scale: {as_rescaled} of {total - per_tensor}")


if __name__ == "__main__":
    main()
