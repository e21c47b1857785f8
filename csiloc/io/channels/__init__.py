"""Ordering and joining channels without loading them."""
