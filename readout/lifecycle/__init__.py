"""The steps of a study's life, shared by the command line and the plugin."""
