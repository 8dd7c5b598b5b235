"""Linear algebra for the solvers: threads, compilation, kernel tiles, caches and factors."""
