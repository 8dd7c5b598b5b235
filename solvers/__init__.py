"""How the problems are solved and checked."""
