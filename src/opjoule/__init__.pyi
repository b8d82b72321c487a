from .api.analyzing import analyze
from .api.comparing import compare
from .api.integrating import integrate
from .api.measuring import measure
from .api.predicting import predict
from .api.profiling import profile
from .api.sources import fit
from .common.errors import OpjouleError
from .records.campaign import open_campaign

__version__: str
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
