"""Bring MLflow up to date with the study's files, unfinished trainings and campaigns included.

Runs go to MLFLOW_TRACKING_URI if it is set, else to mlflow.db. No run is written twice.

Example:
  opjoule track && mlflow ui
"""

import argparse


def configure(parser: argparse.ArgumentParser) -> None:
    """It takes no arguments."""


def run(args: argparse.Namespace) -> None:
    from opjoule.cli.measure_summary import remind_of_unshared
    from opjoule.study.layout import Study
    from opjoule.study.params import load_params

    study = Study.require()
    from opjoule.study.mlflow.track import track_everything

    track_everything(study, load_params(study))
    remind_of_unshared()
