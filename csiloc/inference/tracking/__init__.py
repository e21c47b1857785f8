"""Following a moving device: a Bayes filter over the posteriors of its packets."""
