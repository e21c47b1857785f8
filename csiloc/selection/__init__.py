"""Which samples train, validate and test, and which features suit a survey."""
