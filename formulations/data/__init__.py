"""Reading and checking X, y and weights."""
