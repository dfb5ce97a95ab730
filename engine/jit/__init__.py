"""Compile the kernels with numba, and cache and load the machine code."""
