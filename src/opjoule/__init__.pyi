from .api.analyzing import analyze
from .api.comparing import compare
from .api.fitting import fit
from .api.integrating import integrate
from .api.measuring import measure
from .api.predicting import boards, predict
from .api.profiling import profile
from .common.errors import OpjouleError
from .records.campaign import open_campaign

__version__: str
__all__ = [
    "OpjouleError",
    "analyze",
    "boards",
    "compare",
    "fit",
    "integrate",
    "measure",
    "open_campaign",
    "predict",
    "profile",
]
