"""Any convex Program: how it is solved, and what that returns."""
