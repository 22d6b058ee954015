"""The dual problem of an SVM, its kernels and its solvers: SMO, conjugate gradients and Newton."""
