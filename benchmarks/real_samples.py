"""The pipeline on real samples of CIFAR-10, Speech Commands and COCO, through to the report.

    python -m benchmarks.real_samples FOLDER

FOLDER holds the samples' archives. Four models are trained, in under 10 minutes.
"""

import argparse
import tempfile
from pathlib import Path

from opjoule.common.tables import read_own_table
from tests.study.studies import FAMILIES, Checkout

TARGETS = {"cifar10": 0.60, "speech_commands": 0.70}
CORPUS = {
    "std_conv": ("cifar10", "std_conv", 32),
    "kws_std_conv": ("speech_commands", "std_conv", 32),
    "kws_dw_conv": ("speech_commands", "dw_conv", 64),
    "mobilenet_v2_vww": ("vww", "mobilenet_v2", 35),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    source = {"source": str(parser.parse_args().folder.resolve())}
    tasks = [*TARGETS, "vww"]
    with tempfile.TemporaryDirectory() as scratch:
        study = Checkout(scratch)
        study.run("opjoule init .")
        study.set_params(
            {
                "tasks": tasks,
                "families": {
                    name: {"task": task, "file": f"{FAMILIES}/{file}.py", "widths": [width]}
                    for name, (task, file, width) in CORPUS.items()
                },
                "waivers": {"mobilenet_v2_vww": "the COCO sample is too small to learn from"},
                "measure": ["host"],
                "scales.demo.rigs.host.calibration": False,
                "scales.demo.train.cifar10": {"epochs": 8},
                "scales.demo.train.speech_commands": {"epochs": 25},
                **{f"scales.demo.data.{task}": dict(source) for task in tasks},
                **{f"scales.demo.quality.floors.{task}": floor for task, floor in TARGETS.items()},
            }
        )
        study.run("dvc repro")
        quality = read_own_table(study.root / "reports/quality.csv").query("primary")
    print(quality.pivot(index=["model", "floor"], columns="stage", values="value").round(3))


if __name__ == "__main__":
    main()
