"""Combining the members' predictions: stacking, and the first paper's mixing rules."""
