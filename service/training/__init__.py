"""Training jobs, the worker that runs them, and the fit itself."""
