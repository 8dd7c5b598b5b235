"""Pictures, on Matplotlib. Each takes `ax=` and returns it; `overview` returns a whole figure."""

from marginkit.plot.figure import overview
from marginkit.plot.fits import boundary, function, projection, tube
from marginkit.plot.geometry import geometry, hulls, hyperplane, lift
from marginkit.plot.optimality import kkt, primal_dual
from marginkit.plot.selection import path, tuning
from marginkit.plot.theory import losses, perceptron

__all__ = [
    "boundary",
    "function",
    "geometry",
    "hulls",
    "hyperplane",
    "kkt",
    "lift",
    "losses",
    "overview",
    "path",
    "perceptron",
    "primal_dual",
    "projection",
    "tube",
    "tuning",
]
