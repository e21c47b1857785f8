"""MLflow's loader alone. Every registered model names it by this path, so it cannot move.

Following a device is in `csiloc.inference.tracking`.
"""

# Importing the registry turns MLflow's telemetry off.
import csiloc.registry  # noqa: F401
