"""The only reader of data sets, and the only layer that knows an engine."""
