"""Estimators for signal strength alone. Each takes `Levels`: a column for each access point, 0 where it is unheard."""
