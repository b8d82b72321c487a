"""The report's sections, in their order. Each holds its verdict, tables and figures together."""

from opjoule.report.sections import (
    accuracy,
    corpus,
    estimates,
    health,
    methods,
    models,
    precision,
    q1_macs,
    q2_platforms,
    q3_predictors,
    q4_pairs,
    trust,
)

SECTIONS = (
    q1_macs.SECTION,
    q2_platforms.SECTION,
    q3_predictors.SECTION,
    q4_pairs.SECTION,
    estimates.SECTION,
    trust.SECTION,
    precision.SECTION,
    accuracy.SECTION,
    models.SECTION,
    corpus.SECTION,
    health.SECTION,
    methods.SECTION,
    methods.LIMITS,
    methods.PROVENANCE,
)
