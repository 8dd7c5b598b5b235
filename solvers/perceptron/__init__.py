"""Rosenblatt's rule, the record of a run, and the theory that goes with it."""

from solvers.perceptron.rule import train_perceptron
from solvers.perceptron.theory import novikoff_bound, perceptron_loss

__all__ = ["novikoff_bound", "perceptron_loss", "train_perceptron"]
