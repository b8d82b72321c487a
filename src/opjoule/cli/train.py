"""Train every unfinished model ahead of `dvc repro`, which then takes them as they are.

With a dask scheduler's address the models spread over its workers, which need no shared disk.
With none they are trained on this machine. Run `dvc repro prepare` first.

Example:
  opjoule train --scheduler tcp://127.0.0.1:8786
"""

import argparse
from importlib.util import find_spec

from opjoule.common.errors import OpjouleError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--scheduler", metavar="ADDRESS", help="a dask.distributed scheduler")


def run(args: argparse.Namespace) -> None:
    from opjoule.study.layout import Study
    from opjoule.study.params import load_params

    study = Study.require()
    from opjoule.study.train import corpus_trainings, train_here

    params = load_params(study)
    trainings = corpus_trainings(study, params)
    if not args.scheduler:
        train_here(study, trainings, params.workers)
    elif find_spec("distributed"):
        from opjoule.study.cluster import train_on_cluster

        train_on_cluster(study, trainings, args.scheduler)
    else:
        raise OpjouleError('A cluster needs dask. Install it with `pip install ".[cluster]"`.')
    print(f"All {len(trainings)} models are trained. Next: dvc repro")
