"""The one place that turns a user's data into a typed DuckDB relation."""

from readout.data.reading.sources import column_names, read_frame, read_table

__all__ = ["column_names", "read_frame", "read_table"]
