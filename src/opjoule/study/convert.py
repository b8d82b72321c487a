"""The stage that converts every model, reusing the results that have not changed."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from opjoule.common.errors import OpjouleError
from opjoule.common.files import json_bytes, read_json, sha256_file, write_folder
from opjoule.graph.profile import profile_file
from opjoule.models.export import SCORES, Export
from opjoule.models.validation import require_shapes
from opjoule.study.corpus import Member, Model, models, task_definition
from opjoule.study.families import Pretrained
from opjoule.study.keys import calibration_data, conversion_key, scoring_key
from opjoule.study.layout import Study
from opjoule.study.params import Params
from opjoule.study.workers import attempt_jobs, counting, refuse_failures

logger = logging.getLogger(__name__)


def convert_corpus(study: Study, params: Params) -> None:
    sources = {model: _sources(study, model) for model in models(study, params)}
    given = {model: _given_files(study, model) for model in sources}
    exports = find_exports(study, params, sources)
    for model, export in exports.items():
        if given[model]:
            exports[model] = replace(export, precisions=list(given[model]))
        if not (export.out / SCORES).exists():
            adopt_artifacts(study, model.name, export.out.name, export.out)
    # Largest first, so that no worker is left alone with the longest job at the end.
    order = sorted(exports, key=lambda model: -sources[model][0].stat().st_size)
    jobs = {
        model.name: _job(params, model, exports[model], given[model], sources[model][0])
        for model in order
        if exports[model].unscored
    }
    new = sum(bool(export.unconverted) for export in exports.values())
    again = f", of which {len(jobs) - new} to score again" if len(jobs) > new else ""
    logger.info(f"{new} models to convert, {len(exports) - new} unchanged{again}")
    _, failures = attempt_jobs(jobs, params.workers, counting("Conversion", jobs))
    refuse_failures("Conversion", failures)

    files = {}
    for model, export in exports.items():
        scored = read_json(export.out / SCORES)
        stages = [each for each in ("checkpoint", *export.precisions) if each in scored["scores"]]
        scored |= {part: {s: scored[part][s] for s in stages} for part in ("sha256", "scores")}
        files[study.scores(model.name).name] = json_bytes(scored)
        for precision in export.precisions:
            content = export.artifact(precision).read_bytes()
            files[study.tflite(model.name, precision).name] = content
    write_folder(study.converted, files)
    if "hybrid" in params.convert.precisions:
        _warn_of_unquantised(study, [model for model in exports if not given[model]])


def _warn_of_unquantised(study: Study, corpus: list[Model]) -> None:
    precisions = {m.name: profile_file(study.tflite(m.name, "hybrid")).precision for m in corpus}
    if floating := [name for name, precision in precisions.items() if precision == "fp32"]:
        logger.warning(
            f"the hybrid artifacts of {', '.join(floating)} are FP32 in all but name, since the "
            "converter leaves a tensor of fewer than 1,024 weights in floating point"
        )


def find_exports(
    study: Study, params: Params, sources: Mapping[Model, Sequence[Path]]
) -> dict[Model, Export]:
    """Each model's work, in a folder of .work/ that its key names. `sources` are trained files."""
    settings, calibration, scoring = params.convert, cache(calibration_data), cache(scoring_key)
    exports = {}
    for model, files in sources.items():
        splits, scaling = study.splits(model.task), params.families[model.family].inputs
        recipe = model.recipe if isinstance(model, Member) else None
        seed = recipe.seed if recipe else params.seed
        inputs = calibration(splits, scaling, seed, settings.calibration_examples)
        switches = [settings.per_channel_dense, params.threads]
        exports[model] = Export(
            splits,
            study.work / "conversion" / conversion_key(model.name, files, recipe, inputs, switches),
            settings.precisions,
            settings.calibration_examples,
            settings.per_channel_dense,
            scaling,
            scoring(splits, scaling),
        )
    return exports


def adopt_artifacts(study: Study, model: str, key: str, folder: Path) -> None:
    """Fill `folder` from the stage's output, if that was made under `key` and is whole.

    Pulled artifacts are finished work too, and boards may have measured those very bytes.
    """
    if not study.scores(model).exists() or (scored := read_json(study.scores(model)))["key"] != key:
        return
    files = {SCORES: json_bytes(scored | {"key": folder.name})}
    for precision in scored["scores"].keys() - {"checkpoint"}:
        path = study.tflite(model, precision)
        if not path.exists() or sha256_file(path) != scored["sha256"][precision]:
            return
        files[f"{precision}.tflite"] = path.read_bytes()
    write_folder(folder, files)


def _sources(study: Study, model: Model) -> Sequence[Path]:
    if isinstance(model, Pretrained):
        return model.files
    return [study.weights(model.family, model.name)]


def _given_files(study: Study, model: Model) -> dict[str, Path]:
    """The user's own .tflite files of a model, by the precision that their graphs have."""
    given: dict[str, Path] = {}
    for file in _sources(study, model):
        if file.suffix.lower() == ".tflite":
            profile = profile_file(file)
            try:
                require_shapes(profile, task_definition(study, model.task))
            except OpjouleError as error:
                raise OpjouleError(
                    f"{file} does not suit the task {model.task}: {error}. Correct the family's "
                    "`task`, or that task's settings."
                ) from error
            if (other := given.setdefault(profile.precision, file)) != file:
                raise OpjouleError(
                    f"{other} and {file.name} are both the model {model.name} in "
                    f"{profile.precision}. Rename one, or take it out."
                )
    return given


def _job(
    params: Params, model: Model, export: Export, given: dict[str, Path], trained: Path
) -> Callable[[], None]:
    if isinstance(model, Member):
        return partial(export.built, model.recipe, trained)
    if given:
        return partial(export.tflite, given)
    return partial(export.keras, trained, params.seed, params.threads)
