"""Reading files, storing their applications in data sets, and reading those back as snapshots."""
