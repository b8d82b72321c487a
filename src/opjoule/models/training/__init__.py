"""The training code. It is part of every model's key, so any edit here trains all models again."""
