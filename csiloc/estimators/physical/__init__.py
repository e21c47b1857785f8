"""Estimators that model the radio channel over the floor, and match against that."""
