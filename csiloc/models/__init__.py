"""Learners from features to positions, and the ways of combining them."""
