"""From samples to result rows: decode, chunk, run the backend, accumulate."""
