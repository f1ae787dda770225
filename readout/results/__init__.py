"""Frozen result types. Each module holds what one part of the record stores."""
