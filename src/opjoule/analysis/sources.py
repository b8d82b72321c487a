from opjoule.analysis.evidence import by_rig  # noqa: F401  # MOVED
