"""The stages that end the predictor phase: counting each graph's work, and the freeze."""

import logging
import shutil

import pandas as pd

from opjoule.analysis.pairs import check_pairs, matched_pairs
from opjoule.common.errors import OpjouleError
from opjoule.common.files import write_bytes
from opjoule.common.tables import read_own_table, write_table
from opjoule.graph.profile import profile_file
from opjoule.models.validation import Validation
from opjoule.records.freeze import PREDICTORS, seal_freeze
from opjoule.study.corpus import artifacts
from opjoule.study.layout import Study
from opjoule.study.params import Params
from opjoule.study.quality import QUALITY
from opjoule.study.validate import VALIDATION

logger = logging.getLogger(__name__)


def profile_corpus(study: Study, params: Params) -> None:
    rows = []
    for artifact in artifacts(study, params):
        predictors = profile_file(study.tflite(artifact.model, artifact.precision)).predictors()
        rows.append(artifact.model_dump() | predictors)
    write_table(pd.DataFrame(rows), study.reports / PREDICTORS)


def freeze_study(study: Study, params: Params) -> None:
    """A model that is faulty, or misses its criteria with no waiver, blocks the freeze."""
    _refuse_faults(study)
    waivers = _waivers_in_use(study)
    corpus = artifacts(study, params)
    predictors = read_own_table(study.reports / PREDICTORS)
    pairs = matched_pairs(predictors, params.analysis)
    for notice in check_pairs(predictors, params.analysis):
        logger.warning(notice)

    if study.freeze.exists():
        shutil.rmtree(study.freeze)
    for folder in (study.references, study.banks):
        shutil.copytree(folder, study.freeze / folder.name, copy_function=shutil.copyfile)
    shutil.copyfile(study.reports / PREDICTORS, study.freeze / PREDICTORS)
    for artifact in corpus:
        content = study.tflite(artifact.model, artifact.precision).read_bytes()
        write_bytes(study.freeze / artifact.file, content)

    freeze = seal_freeze(
        study.freeze,
        artifacts=corpus,
        pairs=pairs,
        analysis=params.analysis.model_dump(mode="json"),
        validity=params.validity.model_dump(mode="json"),
        waivers=waivers,
    )
    logger.info(
        f"Freeze {freeze.id}: {len(corpus)} artifacts, {len(pairs)} pairs, {len(waivers)} waivers"
    )


def _refuse_faults(study: Study) -> None:
    faults = ""
    for row in read_own_table(study.reports / VALIDATION).fillna({"problem": ""}).itertuples():
        result = Validation(
            row.invocations, row.failures, row.nonfinite, row.saturated, row.problem
        )
        if result.fault:
            faults += f"\n  {row.model} {row.precision}: {result.fault}"
    if faults:
        raise OpjouleError(
            f"The freeze is blocked by artifacts that failed validation:{faults}\n"
            "Mend their families, or take them out of params.yaml. A trained file is saturated "
            "when its family has the wrong `inputs`."
        )


def _waivers_in_use(study: Study) -> dict[str, str]:
    """The reason for each model that misses its criteria. One with no reason blocks the freeze."""
    quality = read_own_table(study.reports / QUALITY)
    missed = quality[quality["miss"].notna()]
    blocking = "".join(
        f"\n  {row.model} {row.stage}{' (stand-in data)' if row.standin else ''}: {row.miss}"
        for row in missed[missed["waiver"].isna()].itertuples()
    )
    if blocking:
        raise OpjouleError(
            f"The freeze is blocked by models that miss their quality criteria:{blocking}\n"
            "Train them for more epochs, or give a reason for each under `waivers` in params.yaml. "
            "For a trained file, check its family's `inputs` and the order of the classes."
        )
    return dict(zip(missed["model"], missed["waiver"], strict=True))
