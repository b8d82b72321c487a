"""The example of docs/study.md on real data, from `opjoule init` to its report.

    python -m benchmarks.own_study REFERENCE_DATA NEW_FOLDER

The images are the CIFAR-10 sample, and the trained file is MLPerf Tiny's ResNet-8.
"""

import argparse
import tempfile
from pathlib import Path

from opjoule.common.tables import read_own_table
from opjoule.datasets.acquire import acquire
from opjoule.datasets.prepare import prepare
from opjoule.datasets.settings import DataSettings
from tests.study.test_own_study import start_example


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference_data", type=Path)
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    settings = DataSettings(cifar10="samples/cifar-10-binary-sample.tar.gz")
    trained = args.reference_data / "tflite/mlperf_pretrainedResnet_quant.tflite"
    with tempfile.TemporaryDirectory() as name:
        raw, splits = Path(name, "raw"), Path(name, "splits")
        acquire("cifar10", settings, 0, raw, Path(name), args.reference_data)
        prepare("cifar10", settings, 0, raw, splits)
        study = start_example(args.folder, splits, trained)
    print(study.run(".bin/dvc repro"))
    quality = read_own_table(study.root / "reports/quality.csv")
    print(quality.pivot(index="model", columns="stage", values="value").round(3))


if __name__ == "__main__":
    main()
