"""Power traces: reading and integration."""
