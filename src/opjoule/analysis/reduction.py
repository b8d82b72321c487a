from opjoule.analysis.evidence import clear_of_noise, reduce_trials  # noqa: F401  # MOVED
