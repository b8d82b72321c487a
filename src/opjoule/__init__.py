"""opjoule finds out when the MAC count of an edge model lies about its energy."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opjoule.api.analyzing import analyze
    from opjoule.api.comparing import compare
    from opjoule.api.integrating import integrate
    from opjoule.api.measuring import measure
    from opjoule.api.predicting import predict
    from opjoule.api.profiling import profile
    from opjoule.api.sources import fit
    from opjoule.common.errors import OpjouleError
    from opjoule.records.campaign import open_campaign


__version__ = "0.2.0"
__all__ = [
    "OpjouleError",
    "analyze",
    "compare",
    "fit",
    "integrate",
    "measure",
    "open_campaign",
    "predict",
    "profile",
]

# Each loads on first use, so that importing opjoule imports no numerical library.
_HOMES = {
    "OpjouleError": "common.errors",
    "analyze": "api.analyzing",
    "compare": "api.comparing",
    "fit": "api.sources",
    "integrate": "api.integrating",
    "measure": "api.measuring",
    "open_campaign": "records.campaign",
    "predict": "api.predicting",
    "profile": "api.profiling",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *_HOMES]
