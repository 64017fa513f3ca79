"""The estimator architectures, as torch modules."""
