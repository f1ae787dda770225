"""Simulated experiments that know their truth."""
