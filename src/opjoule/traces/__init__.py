"""Power traces: meters' formats, finding windows, and integrating them."""
