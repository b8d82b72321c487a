"""Predicts third-party models from the study's campaign, then compares with their latency here.

The models in FOLDER take no part in the fit. They are measured on the host rig, unless --measured
names a campaign of them. A machine whose speed changed between the two campaigns adds to the
errors, so the calibration graphs are measured again, only to show that change.

    python -m benchmarks.predict_third_party FOLDER [CAMPAIGN] [--measured CAMPAIGN]
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

import opjoule
from benchmarks.predict_held_out import STUDY_CAMPAIGN, campaign_in, latencies, macs_alone
from opjoule.common.files import sha256_file
from opjoule.records.campaign import Campaign

TARGET, COVERAGE_TARGET = 0.15, 0.80


def compare(files: list[Path], study: Campaign, measured: Campaign) -> None:
    costs, known, theirs = opjoule.fit(study.folder), latencies(study), latencies(measured)
    by_hash, rows = theirs.set_index("sha256")["value"], []
    for path in files:
        if (digest := sha256_file(path)) in set(known["sha256"]):
            sys.exit(f"{path} is in the campaign that the costs come from")
        if digest not in by_hash:
            continue
        try:
            prediction, true_s = opjoule.predict(path, source=costs), by_hash[digest]
        except opjoule.OpjouleError as error:
            print(error)
            continue
        low_s, high_s = prediction.latency_interval_s or (float("nan"),) * 2
        precision = "int8" if "int" in prediction.precision else "fp32"
        corpus = known[(known["precision"] == precision) & (known["role"] != "calibration")]
        baseline_s = macs_alone(corpus, pd.Series([opjoule.profile(path).macs]))[0]
        rows.append(
            {
                "model": path.stem,
                "precision": prediction.precision,
                "measured_us": 1e6 * true_s,
                "predicted_us": 1e6 * prediction.latency_s,
                "error_%": 100 * (prediction.latency_s / true_s - 1),
                "macs_alone_%": 100 * (baseline_s / true_s - 1),
                "in_interval": low_s <= true_s <= high_s,
                "warned": bool(prediction.warnings),
            }
        )
    table = pd.DataFrame(rows)
    print(table.to_string(index=False, float_format="{:,.1f}".format))
    for row in measured.suitability.query("not deployed").itertuples():
        print(f"{row.model} does not run: {row.detail}")
    for label, part in (("all", table), ("with no warning", table[~table["warned"]])):
        print(
            f"{label}: {len(part)} models, median error {part['error_%'].abs().median():.1f}% "
            f"(target {TARGET:.0%}), MACs alone {part['macs_alone_%'].abs().median():.1f}%; "
            f"{part['in_interval'].sum()} inside their interval"
            + f" (target {COVERAGE_TARGET:.0%})"
            * (label != "all")
        )
    both = known.merge(theirs, on="sha256")
    if len(both):
        drift = (both["value_y"] / both["value_x"]).median()
        print(
            f"The {len(both)} graphs in both campaigns took {drift:.2f} x as long the second time"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("campaign", type=Path, nargs="?", default=STUDY_CAMPAIGN)
    parser.add_argument("--measured", type=Path, metavar="CAMPAIGN")
    args = parser.parse_args()
    files, study = sorted(args.folder.glob("*.tflite")), campaign_in(args.campaign)
    with tempfile.TemporaryDirectory() as scratch:
        measured = args.measured or Path(scratch, "measured")
        if not args.measured:  # its status is 1, as some of the files do not run
            measure = [sys.executable, "-m", "opjoule", "measure", "--rig", "host", "--calibration"]
            subprocess.run([*measure, "--out", measured, *files], stdout=subprocess.DEVNULL)
        compare(files, study, campaign_in(measured))


if __name__ == "__main__":
    main()
