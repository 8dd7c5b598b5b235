"""The models that users declare."""
