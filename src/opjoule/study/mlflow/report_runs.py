from opjoule.study.mlflow.result_runs import Report, published_runs  # noqa: F401  # MOVED
