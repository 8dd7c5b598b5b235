"""Kernels, and the matrices that they stand for."""
