"""A margin model as the engine's problem, and the way back."""
