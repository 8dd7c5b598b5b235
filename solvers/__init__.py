"""How the problems are solved and checked."""

from solvers.hooks import register

register()
