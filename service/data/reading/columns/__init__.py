"""From a column of text to a column of values."""
