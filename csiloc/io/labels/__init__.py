"""Finding each sample's position and other labels."""
