"""Speech recognition guided by C50. Each module imports only the dependencies that it needs."""
