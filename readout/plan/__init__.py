"""The plan: its format, how it is read, and the files beside it."""
