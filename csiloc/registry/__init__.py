"""MLflow's store, its runs and versions, and promotion. Only its loader, in `csiloc.tracking`, imports MLflow too."""

import os

# MLflow reads these when it is imported.
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
