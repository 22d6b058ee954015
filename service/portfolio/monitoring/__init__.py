"""How live decisions compare with what was expected: monthly figures, drift and alerts."""
