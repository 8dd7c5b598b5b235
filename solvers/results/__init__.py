"""Solutions, prediction and saving."""
