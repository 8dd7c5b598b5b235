"""The 0/1 loss: SCIP chooses the rows to keep, and a hard margin is fitted to them."""
