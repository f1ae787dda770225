"""Record in; terminal text, Markdown and HTML out. Nothing here computes a result."""
