"""Sweeps of vector network analysers."""
