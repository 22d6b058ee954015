"""The plain estimators, whose parameters the caller chooses, with calibration and metrics."""
