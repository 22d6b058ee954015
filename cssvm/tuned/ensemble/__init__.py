"""The default model: a weighted sum of a few SVMs that each see the rows in their own way."""
