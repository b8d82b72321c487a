from opjoule.costs.prediction import Estimate  # noqa: F401  # MOVED
