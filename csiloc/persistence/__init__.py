"""The model format and its migrations."""
