"""Run one stage of the pipeline. `dvc repro` calls this, and knows which stages are due.

`dvc stage list` describes them.

Example:
  opjoule stage prepare cifar10
"""

import argparse
import importlib

# Stage: its module in opjoule.study, its function, and what its one argument names.
STAGES = {
    "check": ("params", "check_params", None),
    "acquire": ("data", "acquire_data", None),
    "prepare": ("data", "prepare_task", "task"),
    "banks": ("data", "write_banks", None),
    "watch": ("watch", "watch_family", "family"),
    "train": ("train", "train_corpus", "family"),
    "convert": ("convert", "convert_corpus", None),
    "profile": ("predictors", "profile_corpus", None),
    "quality": ("quality", "judge_corpus", None),
    "validate": ("validate", "validate_corpus", None),
    "freeze": ("freeze", "freeze_study", None),
    "measure": ("measure", "measure_rig", "rig"),
    "published": ("published", "analyze_published", None),
    "analyze": ("analyze", "analyze_study", None),
    "track": ("tracking.track", "track_stage", None),
}


def configure(parser: argparse.ArgumentParser) -> None:
    stages = parser.add_subparsers(dest="stage", required=True)
    for name, (_, _, subject) in STAGES.items():
        stage = stages.add_parser(name, epilog=f"Example: dvc repro {name}")
        stage.set_defaults(subject=None)
        if subject:
            optional = "?" if name == "train" else None
            stage.add_argument("subject", nargs=optional, metavar=subject.upper())


def run(args: argparse.Namespace) -> None:
    from opjoule.study.layout import Study

    study = Study.require()
    module, function, kind = STAGES[args.stage]
    stage = getattr(importlib.import_module(f"opjoule.study.{module}"), function)
    if args.stage == "watch":  # it runs once for each family, so it skips the slow imports below
        stage(study, args.subject)
        return
    from opjoule.study.params import load_params, require_listed

    params = load_params(study)
    if kind and args.subject:
        require_listed(params, kind, args.subject)
        stage(study, params, args.subject)
    else:
        stage(study, params)
