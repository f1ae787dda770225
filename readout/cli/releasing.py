"""The command that hands an audience over."""
