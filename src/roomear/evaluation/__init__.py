"""Scoring estimators on test sets with known parameters."""
