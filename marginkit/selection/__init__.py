"""Paths along C, and cross-validation."""
