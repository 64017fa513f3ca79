"""Measuring the acoustic parameters of room impulse responses (RIRs)."""
