"""The stage that converts every model, reusing the results that have not changed."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path

from opjoule.common.errors import OpjouleError
from opjoule.common.files import json_bytes, read_json, sha256_file, sha256_json, write_folder
from opjoule.graph.profile import profile_file
from opjoule.study.checks import require_shapes
from opjoule.study.corpus import Member, Model, models, task_definition
from opjoule.study.export import SCORES, Export, exported
from opjoule.study.families import Pretrained
from opjoule.study.fingerprints import CONVERSION_CODE, code_fingerprint, data_fingerprint
from opjoule.study.layout import PACKAGE, Study
from opjoule.study.params import Params
from opjoule.study.workers import attempt_jobs, counting, refuse_failures

logger = logging.getLogger(__name__)


def convert_corpus(study: Study, params: Params) -> None:
    corpus = models(study, params)
    given = {model: _given_files(study, model) for model in corpus}
    wanted = {model: list(given[model] or params.convert.precisions) for model in corpus}
    folders = result_folders(study, params, {model: _sources(study, model) for model in corpus})
    for model, folder in folders.items():
        if not exported(folder):
            adopt_artifacts(study, model.name, folder.name, folder)
    # Largest first, so that no worker is left alone with the longest job at the end.
    order = sorted(corpus, key=lambda model: -_sources(study, model)[0].stat().st_size)
    jobs = {
        model.name: _job(study, params, model, given[model], folders[model])
        for model in order
        if set(wanted[model]) - set(exported(folders[model]))
    }
    logger.info(f"{len(jobs)} models to convert, {len(corpus) - len(jobs)} unchanged")
    _, failures = attempt_jobs(jobs, params.workers, counting("Conversion", jobs))
    refuse_failures("Conversion", failures)

    files = {}
    for model, folder in folders.items():
        scored = read_json(folder / SCORES)
        stages = [stage for stage in ("checkpoint", *wanted[model]) if stage in scored["scores"]]
        scored |= {part: {s: scored[part][s] for s in stages} for part in ("sha256", "scores")}
        files[study.scores(model.name).name] = json_bytes(scored)
        for precision in wanted[model]:
            content = (folder / f"{precision}.tflite").read_bytes()
            files[study.tflite(model.name, precision).name] = content
    write_folder(study.converted, files)
    if "hybrid" in params.convert.precisions:
        _warn_of_unquantised(study, [model for model in corpus if not given[model]])


def _warn_of_unquantised(study: Study, corpus: list[Model]) -> None:
    precisions = {m.name: profile_file(study.tflite(m.name, "hybrid")).precision for m in corpus}
    if floating := [name for name, precision in precisions.items() if precision == "fp32"]:
        logger.warning(
            f"the hybrid artifacts of {', '.join(floating)} are FP32 in all but name, since the "
            "converter leaves a tensor of fewer than 1,024 weights in floating point"
        )


def result_folders(
    study: Study, params: Params, sources: dict[Model, Sequence[Path]], package: Path = PACKAGE
) -> dict[Model, Path]:
    """Each model's folder in .work/, named by the files that it is made from, its data and code."""
    code = cache(partial(code_fingerprint, package=package))
    settings = params.convert.model_dump(exclude={"extra_precisions"})
    data = {
        task: [
            data_fingerprint(study.splits(task), "fit", "test"),
            asdict(task_definition(study, task)),
        ]
        for task in {model.task for model in sources}
    }

    def folder(model: Model) -> Path:
        built = isinstance(model, Member) and [code(model.recipe.source), model.recipe.parameters]
        own = [built, params.families[model.family].inputs, [*map(sha256_file, sources[model])]]
        shared = [code(CONVERSION_CODE), settings, params.seed, params.threads, data[model.task]]
        return study.work / "conversion" / f"{model.name}-{sha256_json([shared, own])[:16]}"

    return {model: folder(model) for model in sources}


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
    study: Study, params: Params, model: Model, given: dict[str, Path], folder: Path
) -> Callable[[], None]:
    scaling = params.families[model.family].inputs
    export = Export(study.splits(model.task), folder, params.convert, scaling)
    if isinstance(model, Member):
        return partial(export.built, model.recipe, study.weights(model.family, model.name))
    if given:
        return partial(export.tflite, given)
    return partial(export.keras, model.files[0], params.seed, params.threads)
