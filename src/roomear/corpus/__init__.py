"""Jobs over whole corpora: running them in parallel, resuming them, and using their results."""
