"""Paths along a parameter, and cross-validation."""
