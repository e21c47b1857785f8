"""Estimators that match a sample against the surveyed ones."""
