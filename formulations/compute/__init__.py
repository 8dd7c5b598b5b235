"""Machinery under the mathematics: compiled loops, threads and row blocks."""
