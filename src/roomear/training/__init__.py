"""Networks, their training and their export to the common model format. Needs [train]."""
