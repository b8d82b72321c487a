from opjoule.models.training.checkpoint import best_epoch  # noqa: F401  # MOVED
