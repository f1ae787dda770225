"""Which stage needs which, each computed once and on demand. Order lives here, and never in the order of tests."""
