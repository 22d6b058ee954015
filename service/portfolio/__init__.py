"""The loans that were granted: their outcomes, monitoring, and back-tests."""
