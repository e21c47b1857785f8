"""From measurements to an answer: the model and its posterior."""
