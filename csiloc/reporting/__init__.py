"""Metrics, figures, the report and the inspection of a survey."""
