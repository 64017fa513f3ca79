"""Corpus formats: listing their audio segments and writing filtered copies."""
