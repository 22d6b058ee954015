"""The experiment of *A straightforward SVM approach for classification with constraints*."""
