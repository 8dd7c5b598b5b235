"""Kernel LDA: its factorisation, its CVXPY solve, and its solution."""
