"""Recalibration: moving all of a model's probabilities to a new level of risk."""
