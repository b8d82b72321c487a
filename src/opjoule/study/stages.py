"""The table of stages. dvc.yaml gives their order, their files and the params that they read."""

from importlib import import_module
from typing import NamedTuple

from opjoule.common.errors import OpjouleError
from opjoule.study.layout import Study


class Stage(NamedTuple):
    """A function of `opjoule.study` that takes the study, its params and perhaps one name."""

    module: str
    function: str
    each_of: str | None = None  # the list in params.yaml for each of whose names it runs
    # Keys that a params.yaml may lack. DVC refuses to depend on those, so `check` watches them.
    optional_keys: tuple[str, ...] = ()


STAGES = {
    "acquire": Stage("data", "acquire_data"),
    "prepare": Stage("data", "prepare_task", each_of="tasks"),
    "banks": Stage("data", "write_banks"),
    "train": Stage("train", "train_corpus"),
    "convert": Stage("convert", "convert_corpus"),
    "profile": Stage("freeze", "profile_corpus"),
    "quality": Stage("quality", "judge_corpus"),
    "validate": Stage("validate", "validate_corpus"),
    "freeze": Stage("freeze", "freeze_study"),
    "measure": Stage("measure", "measure_rig", "measure", optional_keys=("calibration_graphs",)),
    "estimate": Stage("estimates", "estimate_corpus", optional_keys=("boards",)),
    "published": Stage("published", "analyze_published"),
    "analyze": Stage("analyze", "analyze_study"),
    "track": Stage("mlflow.track", "track_stage", optional_keys=("name",)),
}


def run_stage(study: Study, name: str, subject: str | None = None) -> None:
    from opjoule.study.params import load_params  # slow to import, and `check` mostly does without

    stage, params = STAGES[name], load_params(study)
    function = getattr(import_module(f"opjoule.study.{stage.module}"), stage.function)
    if not stage.each_of:
        function(study, params)
    elif subject in (listed := getattr(params, stage.each_of)):
        function(study, params, subject)
    else:
        raise OpjouleError(
            f"`{stage.each_of}` in params.yaml has no {subject!r}. It has {', '.join(listed)}."
        )
