"""Kernels, solvers and the algebra of folds, on NumPy and SciPy alone."""
