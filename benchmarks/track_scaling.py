"""Tracking ten times the trials, into an empty MLflow store and again with nothing new."""

import gc
import tempfile
import timeit
import tracemalloc
from dataclasses import replace
from functools import partial
from itertools import cycle
from pathlib import Path
from statistics import median

from opjoule.records.campaign import open_campaign
from opjoule.study.mlflow.database import database_uri
from opjoule.study.mlflow.result_runs import trial_runs
from opjoule.study.mlflow.store import Store

CAMPAIGN = Path(__file__).parents[1] / "tests/fixtures/v1/campaigns/host"
SIZES = (500, 5000)
ROUNDS = 9


def main() -> None:
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        updates = list(map(_update_of, SIZES, (Path(small), Path(large))))
        gc.freeze()  # as `opjoule track` does
        for work, rounds in (("into an empty store", 1), ("with nothing new", ROUNDS)):
            turns = [list(map(_seconds, updates)) for _ in range(rounds)]
            small_s, large_s = map(median, zip(*turns, strict=True))
            print(
                f"{SIZES[1]:,} trials {work}: {large_s:.1f} s, "
                f"{large_s / small_s:.1f} x the time of {SIZES[0]:,} (target 12 x)"
            )
        for count, update in zip(SIZES, updates, strict=True):
            tracemalloc.start()
            update()
            _, peak_bytes = tracemalloc.get_traced_memory()
            tracemalloc.stop()
            print(f"comparing {count:,} trials with the store takes {peak_bytes / 1e6:.0f} MB")


def _update_of(count: int, folder: Path) -> partial[int]:
    trials = cycle(trial_runs(open_campaign(CAMPAIGN)))
    runs = [replace(next(trials), key=str(index)) for index in range(count)]
    return partial(Store(database_uri(folder), "scaling", folder / "mlruns").update, "trials", runs)


def _seconds(update: partial[int]) -> float:
    return timeit.timeit(update, "gc.enable()", number=1)


if __name__ == "__main__":
    main()
