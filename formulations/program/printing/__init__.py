"""CVXPY expression trees, in the index notation of textbooks."""
