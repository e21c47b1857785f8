"""Transformers from channels to feature vectors."""
