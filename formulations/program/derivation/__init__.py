"""The dual of a CVXPY problem, as a person would derive it.

`lagrangian` pushes multipliers down the expressions, by `adjoints` and `conjugates`. `elimination`
substitutes out those that stationarity fixes, `algebra` tidies up, and `steps` shows the work.
"""
