"""Estimators that only the papers' experiments use."""
