"""Exploratory analyses: a plan made in memory from a call's arguments, and run through a study's own stages."""
