"""Importing this makes known every class that a saved model may name."""

from importlib import import_module
from pkgutil import iter_modules

from csiloc import features, models

# These import torch, and hold no stored class.
_TRAINING_ONLY = {"descent"}

for _package in (features, models):
    for _module in iter_modules(_package.__path__):
        if _module.name not in _TRAINING_ONLY:
            import_module(f"{_package.__name__}.{_module.name}")
