"""How each kind of problem is solved, checked and compared."""
