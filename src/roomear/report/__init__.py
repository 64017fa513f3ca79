"""Plots and self-contained HTML pages. Plots need the [plot] extra."""
