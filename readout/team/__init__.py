"""Many studies at once: finding them, the index, the pooled effects, and verifying them all."""
