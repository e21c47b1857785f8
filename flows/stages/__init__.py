"""What dvc.yaml calls."""
