"""Public data sets, as their publishers lay them out."""
