"""The speed targets of docs/verified.md. Run `dvc repro` first, and nothing beside them.

The other modules here are slower checks of accuracy, which that page names too.
"""

import subprocess
import sys

SPEED = (
    "pipeline_speed",
    "profile_speed",
    "predict_speed",
    "compare_scaling",
    "loop_overhead",
    "measure_scaling",
    "analysis_speed",
    "track_scaling",
    "trace_scaling",
)

if __name__ == "__main__":
    failed = False
    for name in SPEED:
        print(f"\n== {name}", flush=True)
        failed |= bool(subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode)
    sys.exit(failed)
