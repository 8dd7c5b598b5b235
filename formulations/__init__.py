"""What the problems are: data, kernels, losses, models, and their CVXPY programs."""
