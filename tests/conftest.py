import os

# A developer's own servers, and an enclosing DVC stage, must not reach the tests.
for name in [name for name in os.environ if name.startswith(("MLFLOW_", "PREFECT_", "DVC_"))]:
    del os.environ[name]
