"""Telling, without labels, whether the radio environment has changed since the survey, and which arrays have."""
