"""How the problems are solved and checked."""

from solvers.cluster import reading

reading.register()
