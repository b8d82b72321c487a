"""MLflow as a view of the study's files, which can be rebuilt at any time.

`model_runs` and `result_runs` describe runs, `store` and `registry` write what MLflow lacks of
them through `MlflowClient`, and `track` is the way in.
"""

import os

# MLflow decides on usage reporting as it is imported. The UI that we start inherits this too.
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
