"""The SVM with a limit on its false positive rate, and its tuning."""
