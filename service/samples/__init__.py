"""Synthetic loans for the demo, the API's examples and the tests."""
