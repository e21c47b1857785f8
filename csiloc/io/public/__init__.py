"""Public data sets: where each is published, who made it, and how its files become surveys."""
