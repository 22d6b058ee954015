"""The dual problem of a support vector machine, and the SMO that solves it."""
