"""The hash-chained log of who changed what."""
