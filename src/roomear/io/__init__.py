"""Local and remote files, output locks, text and tables."""
