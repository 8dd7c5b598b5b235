"""The route through CVXPY."""
