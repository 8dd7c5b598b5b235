"""Many problems under one kernel, solved and checked together."""
