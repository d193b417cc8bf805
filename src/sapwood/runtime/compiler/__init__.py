"""Compiling kernels: the only importer of numba and llvmlite."""
