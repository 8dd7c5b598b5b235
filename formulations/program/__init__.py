"""The models as CVXPY problems."""
