"""opjoule finds out when the MAC count of an edge model lies about its energy."""

import lazy_loader

__version__ = "0.3.0"

# __init__.pyi lists the declared API. Each name loads on first use, so that importing opjoule
# imports no numerical library.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
