"""Signal processing on NumPy arrays: spectra, levels and features."""
