"""Which members to fit, and how to combine them."""
