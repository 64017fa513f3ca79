"""The system `best`: a small network whose every layer is conditioned on the C50."""
