"""Importing this makes known every class that a saved model may name."""

from importlib import import_module
from pkgutil import walk_packages

for _name in ("features", "estimators", "ensemble", "uncertainty", "inference", "studies.learners"):
    _package = import_module(f"csiloc.{_name}")
    for _module in walk_packages(_package.__path__, f"{_package.__name__}."):
        if not _module.name.endswith("descent"):
            import_module(_module.name)
