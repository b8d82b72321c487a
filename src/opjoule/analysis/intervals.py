from opjoule.analysis.statistics import Interval, geometric_mean, t_multiplier  # noqa: F401  # MOVED
