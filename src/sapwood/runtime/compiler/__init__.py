"""Compiling kernels: the only user of Numba's internals."""
