"""Prefect flows and tasks, and the sessions that they run in."""
