"""The choices that are fixed in the freeze, before any measurement is seen."""

from typing import Any

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from opjoule.common.settings import Settings

# How files of format 1 and 2 name their one pair, with the paper's as the default.
_STORED_PAIR = {"standard_architecture": "std_conv", "depthwise_architecture": "dw_conv"}
PAPERS_PAIRS = (("std_conv", "dw_conv"),)


class AnalysisSettings(Settings):
    # Each names two architectures, families or models, to compare the second with the first.
    pairs: tuple[tuple[str, str], ...] = PAPERS_PAIRS
    # MAC differences are |a - b| over the mean of the two, so they cannot reach 2.
    pair_mac_difference: float = Field(default=0.10, gt=0, le=2)  # below it, a prespecified pair
    screen_mac_difference: float = Field(default=0.50, gt=0, le=2)  # below it, only described
    # A pair's ratio within 1 ± margin is of no practical consequence.
    margin: float = Field(default=0.10, gt=0, lt=1)
    # Of every interval. Tests have the level 1 - confidence.
    confidence: float = Field(default=0.95, ge=0.5, lt=1)

    @model_validator(mode="before")
    @classmethod
    def _read_stored_pair(cls, values: Any) -> Any:
        if not isinstance(values, dict) or not values.keys() & _STORED_PAIR.keys():
            return values
        if "pairs" in values:
            raise ValueError(f"`pairs` replaces {' and '.join(_STORED_PAIR)}, so delete those")
        rest = dict(values)
        return {"pairs": [[rest.pop(key, name) for key, name in _STORED_PAIR.items()]]} | rest

    @model_serializer(mode="wrap")
    def _write_stored_pair(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """The paper's pair keeps its stored form, on which a freeze's id depends."""
        values: dict[str, Any] = dump(self)
        if self.pairs != PAPERS_PAIRS or "pairs" not in values:
            return values
        del values["pairs"]
        return _STORED_PAIR | values
