"""A first plan from a file's columns, and a plan as a document to review."""
