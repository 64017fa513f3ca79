"""One recording against the limits for a room's use, and two recordings against each other."""
