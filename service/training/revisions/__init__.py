"""Revisions: a version with a new policy around the fitted model of another."""
