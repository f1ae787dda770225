"""Pure functions of arrays and moments."""
