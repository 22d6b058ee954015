"""Storing applications in data sets, and reading them back as snapshots."""
