from opjoule.costs.folds import folds  # noqa: F401  # MOVED
