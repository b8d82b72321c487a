"""Studies that the older releases make and run, through an upgrade that is killed once.

Each has an edited family, edited blocks and a shared campaign. It needs the releases' commits.
"""

import re
import tempfile
from pathlib import Path

import pandas as pd

from tests.study.studies import Checkout, kill_when
from tests.study.test_upgrade import RELEASES, start_old_study

KEPT = {
    "checkpoints": "artifacts/checkpoints/*/*.h5",
    "artifacts": "artifacts/freeze/models/*",
    "registers": "*/[cs]*/**/trials.csv",  # the stage's campaigns and the shared ones
}


def main() -> None:
    for release in RELEASES:
        with tempfile.TemporaryDirectory() as folder:
            study = start_old_study(release, Path(folder))
            rigs = {name: {"repetitions": 2} for name in ("host", "sim-pi4")}
            waivers = dict.fromkeys(("dw_conv", "mine"), "one epoch")
            study.set_params({"measure": ["host"], "scales.demo.rigs": rigs, "waivers": waivers})
            study.env["PYTHONPATH"], current = "src", study.env["PYTHONPATH"]
            study.run("dvc repro freeze; opjoule measure --rig sim-pi4")
            study.run("opjoule share measurements/local/sim-pi4-*; dvc repro; git add --all")
            study.env["PYTHONPATH"] = current
            print(release, upgrade(study))


def upgrade(study: Checkout) -> str:
    before, analysed = {kind: study.hashes(files) for kind, files in KEPT.items()}, _trials(study)
    kill_when(study, "opjoule upgrade", lambda: (study.root / "families/dw_conv.py").exists())
    output = study.run("opjoule upgrade; dvc repro")
    trained = sum(map(int, re.findall(r"(\d+) to train", output)))
    kept = (
        f"{len(hashes.items() & study.hashes(KEPT[kind]).items())} of {len(hashes)} {kind}"
        for kind, hashes in before.items()
    )
    return (
        f"trained {trained}; kept {', '.join(kept)}; "
        f"its models' trials in the reports: {analysed} before, {_trials(study)} after"
    )


def _trials(study: Checkout) -> list[int]:
    """Measured, and simulated."""
    tables = (study.root / each / "tables/models.csv" for each in ("reports", "reports/simulated"))
    own = (pd.read_csv(table).query("role == 'replicated'") for table in tables)
    return [int(table["trials"].sum()) for table in own]


if __name__ == "__main__":
    main()
