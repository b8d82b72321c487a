"""A cold `dvc repro` of the default study in a fresh clone, then one with nothing to do.

    python -m benchmarks.pipeline_speed [COMMIT]

It clones that commit or the last one, and uses the packages of the environment that runs it.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil

from opjoule.records.campaign import find_campaigns, open_campaign

BIN = Path(sys.executable).parent
# The clone's own source runs, as in its stages, and DVC's lines arrive as it prints them.
ENV = os.environ | {"PYTHONPATH": "src", "PYTHONUNBUFFERED": "1"}


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        study = Path(scratch, "study")
        subprocess.run(["git", "clone", "--quiet", Path(__file__).parents[1], study], check=True)
        commit = sys.argv[1] if sys.argv[1:] else "HEAD"
        subprocess.run(["git", "checkout", "--quiet", commit], cwd=study, check=True)
        (study / "dvc.lock").unlink()  # or stages whose outputs are in Git would be skipped
        (study / ".bin").symlink_to(BIN)
        stages_s, peak_bytes = _cold_run(study)
        print(f"cold dvc repro: {stages_s.total():.0f} s")
        print(f"peak memory of all its processes: {peak_bytes / 1e9:.2f} GB (target 4 GB)")
        print("  " + ", ".join(f"{name} {s:.0f} s" for name, s in stages_s.most_common()))

        turns = [(_time(study, "dvc", "repro"), _time(study, "dvc", "status")) for _ in range(3)]
        repro_s, status_s = map(median, zip(*turns, strict=True))
        print(
            f"nothing to do: {repro_s:.1f} s, {repro_s / status_s:.2f} x dvc status (target 2.5 x)"
        )

        campaigns = map(open_campaign, find_campaigns(study / "artifacts/campaigns"))
        windows_s = sum(campaign.trials["active_s"].sum() for campaign in campaigns)
        for finished in (".work", "artifacts/checkpoints", "artifacts/converted"):
            shutil.rmtree(study / finished)
        training_s, conversion_s = (
            _time(study, "opjoule", "stage", s) for s in ("train", "convert")
        )
        print(
            f"bare, without DVC: training {training_s:.0f} s, conversion {conversion_s:.0f} s; "
            f"the active windows alone, {windows_s:.0f} s"
        )


def _cold_run(study: Path) -> tuple[Counter[str], int]:
    """Seconds by stage, DVC's share included, and the largest sum of resident memory."""
    process = psutil.Popen(
        [BIN / "dvc", "repro"], cwd=study, env=ENV, stdout=subprocess.PIPE, text=True
    )
    sums_bytes = [0]

    def watch_memory() -> None:
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                sums_bytes.append(sum(each.memory_info().rss for each in family))
            time.sleep(0.5)

    threading.Thread(target=watch_memory, daemon=True).start()
    stages_s: Counter[str] = Counter()
    stage, since_s = "start", time.monotonic()
    for line in process.stdout:
        stages_s[stage] += (now_s := time.monotonic()) - since_s
        since_s = now_s
        if started := re.match(r"Running stage '(measure@[\w-]+|\w+)", line):
            stage = started[1]
    if process.wait():
        sys.exit("dvc repro failed")
    return stages_s, max(sums_bytes)


def _time(study: Path, program: str, *arguments: str) -> float:
    start_s = time.monotonic()
    subprocess.run([BIN / program, *arguments], cwd=study, env=ENV, check=True, capture_output=True)
    return time.monotonic() - start_s


if __name__ == "__main__":
    main()
