"""MLflow as a view of the study's files, which can be rebuilt at any time."""

import os

# MLflow decides on usage reporting as it is imported.
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
