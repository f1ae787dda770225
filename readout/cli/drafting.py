"""The commands that draft and show a plan."""
