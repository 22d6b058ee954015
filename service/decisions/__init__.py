"""Deciding applications, and the log of decisions."""
