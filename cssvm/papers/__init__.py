"""What only the papers need: the Bayes classifier, risk bounds, resampling and Neyman-Pearson."""
