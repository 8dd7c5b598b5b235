"""How far is a model that another tool fitted from the optimum of its own problem?"""

from marginkit.auditing.estimators import audit

__all__ = ["audit"]
