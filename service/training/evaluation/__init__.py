"""Measuring a fitted model on its test rows: metrics, baselines, evidence and warnings."""
