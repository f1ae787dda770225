"""A study's stages: their order, what may be seen when, and how each is recorded or checked against the record."""
