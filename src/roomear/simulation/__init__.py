"""Synthetic impulse responses, noises and scenes, for training and for labeled corpora."""
