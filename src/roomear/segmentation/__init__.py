"""Cutting a recording into clips at pauses and acoustic changes. This package does no I/O."""
