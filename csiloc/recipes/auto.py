"""The recipe that chooses its own features and members."""

from csiloc.recipes.papers import Knn


class Auto(Knn):
    """Under construction: nearest neighbours for now."""
