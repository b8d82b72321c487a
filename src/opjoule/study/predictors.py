"""The stage that counts each deployed graph's work."""

import pandas as pd

from opjoule.common.tables import write_table
from opjoule.graph.profile import profile_file
from opjoule.records.freeze import PREDICTORS
from opjoule.study.corpus import artifacts
from opjoule.study.layout import Study
from opjoule.study.params import Params


def profile_corpus(study: Study, params: Params) -> None:
    rows = []
    for artifact in artifacts(study, params):
        predictors = profile_file(study.tflite(artifact.model, artifact.precision)).predictors()
        rows.append(artifact.model_dump() | predictors)
    write_table(pd.DataFrame(rows), study.reports / PREDICTORS)
