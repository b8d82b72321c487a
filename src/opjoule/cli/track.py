"""Bring MLflow up to date with the study's files, unfinished trainings and campaigns included.

Runs go to MLFLOW_TRACKING_URI if it is set, else to mlflow.db. No run is written twice.

Example:
  opjoule track --ui
"""

import argparse


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--ui", action="store_true", help="then serve MLflow's UI, with its usage reports off"
    )
    parser.add_argument("--port", type=int, default=5000, help="the UI's port (default: 5000)")


def run(args: argparse.Namespace) -> None:
    from opjoule.cli.measure_summary import remind_of_unshared
    from opjoule.study.layout import Study
    from opjoule.study.params import load_params

    study = Study.require()
    from opjoule.study.mlflow.track import serve_ui, shared_uri, track_everything

    track_everything(study, load_params(study))
    remind_of_unshared()
    if not args.ui:
        return
    where = 'and choose "Model training" at its top left.'
    if (shared_uri() or "").startswith("http"):
        print(f"Open the server that MLFLOW_TRACKING_URI names, {where}")
        return
    print(f"Open http://127.0.0.1:{args.port} {where} Ctrl-C stops it.", flush=True)
    serve_ui(study, args.port)
