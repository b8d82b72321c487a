"""The work of `pricing.work`, as tables."""

import pandas as pd

from opjoule.runtimes.litert import INVOCATION, NUMBERS, TILES, Work

__all__ = ["INVOCATION", "NUMBERS", "TILES", "kinds", "model_terms", "operator_terms"]


def kinds(operators: pd.DataFrame) -> pd.Series:
    """The kernel that each operator gets. Prices also tell a shallow convolution apart."""
    named = pd.Series(Work.of(operators).kinds, operators.index)
    return named.replace("shallow convolution", "convolution")


def operator_terms(operators: pd.DataFrame, tile: int) -> pd.DataFrame:
    """A row per operator and a column per term. The invocation's own term is left to the caller."""
    terms, amounts = Work.of(operators).by_term
    columns = pd.MultiIndex.from_tuples(terms)
    return pd.DataFrame(amounts[TILES.index(tile)], operators.index, columns)


def model_terms(operators: pd.DataFrame, models: pd.Series, tile: int) -> pd.DataFrame:
    """The same summed for each of `models`, in their order."""
    terms = operator_terms(operators, tile).groupby(operators["model"].to_numpy()).sum()
    terms = terms.reindex(models.to_numpy(), fill_value=0.0)
    terms[INVOCATION] = 1.0
    return terms
