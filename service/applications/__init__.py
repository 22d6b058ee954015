"""Data sets of past applications: reading, checking and storing them."""
