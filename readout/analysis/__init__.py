"""One module a section: plan and data in, typed results out."""
