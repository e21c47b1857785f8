"""What a member can be: each estimator maps features to candidate positions."""
