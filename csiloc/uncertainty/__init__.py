"""How far to trust a position: the conformal radius and novelty detection."""
