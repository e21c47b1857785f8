"""Estimators that give each of a few surveyed places, or classes, its probability."""
