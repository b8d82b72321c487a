"""Every model's results, with how far MACs and the cost model missed it."""

import numpy as np
import pandas as pd

from opjoule.analysis.findings import Findings
from opjoule.analysis.questions.q3_predictors import PER_OPERATOR
from opjoule.analysis.questions.strata import Stratum
from opjoule.report import draw
from opjoule.report.draw import Canvas
from opjoule.report.rows import where
from opjoule.report.section import Block, Fold, Section, Table
from opjoule.report.words import capital, credit_of, outcome_name, setup_of, slug

_MAX_MODELS = 1000  # of each rig and precision in the page
_COLUMNS = [
    *("rig", "precision", "outcome", "model", "family", "task", "role", "macs", "value", "log_sd"),
    *("trials", "below_detection", "latency_s", "accuracy", "macs_miss", "per_operator_miss"),
    *("accuracy_low", "accuracy_high"),
]


def _body(findings: Findings, canvas: Canvas) -> list[Block]:
    evidence = findings.evidence
    rows = {each: _rows(each, findings) for each in findings.strata}
    blocks: list[Block] = [
        "These tables give each model's exact MAC count and its results, per inference. Press a "
        "heading to sort by it. A miss is the prediction over the result, less 1, from a fit that "
        "never saw the model's family. The range under an accuracy is its 95% interval."
        + " The CSV file has every other rig too."
        * bool(findings.featured),
        Table("models", pd.concat(rows.values())),
    ]
    taken: set[str] = set()
    featured = findings.shown(findings.leading)
    for each in featured[: draw.MAX_PANELS]:
        table = Table(
            slug(f"models-{each.rig}-{each.precision}", taken),
            rows[each],
            f"Each model on {setup_of(each, evidence)}",
            [
                "model family task macs",
                (capital(outcome_name(each.outcome, evidence)), "value", "quantity"),
                (capital(outcome_name("latency_s", evidence)), "latency_s", "seconds"),
                "accuracy macs_miss per_operator_miss",
            ],
            shown=rows[each].sort_values("macs", kind="stable")[:_MAX_MODELS],
            file="models",
            credit=credit_of(each.rig, evidence),
        )
        blocks.append(Fold(table.title, [table], open=each is featured[0]))
    return blocks


def _rows(stratum: Stratum, findings: Findings) -> pd.DataFrame:
    def misses(predictor: str) -> dict[str, float]:
        held_out = stratum.lead.held_out.get(predictor)
        return dict(np.expm1(held_out.log_errors.clip(upper=100)).items()) if held_out else {}

    rows, scores = stratum.rows, ["accuracy", "accuracy_low", "accuracy_high"]
    scored = [
        each.rows.set_index("model").reindex(columns=scores)
        for each in findings.accuracy
        if (each.rig, each.precision) == (stratum.rig, stratum.precision)
    ]
    rows = rows.drop(columns=scores, errors="ignore")
    rows = rows.join(pd.concat(scored), on="model") if scored else rows
    anchors = {each.model: each.error for each in stratum.anchors}
    return rows.assign(
        **where(stratum),
        value=np.exp(rows["log_value"]),
        macs_miss=rows["model"].map(misses("macs") | anchors),
        per_operator_miss=rows["model"].map(misses(PER_OPERATOR)),
    ).reindex(columns=_COLUMNS)


SECTION = Section(
    "models", "Every model", "Models", _body, applies=lambda findings: bool(findings.strata)
)
