"""The lock, the ledger and the canonical bytes of results."""
