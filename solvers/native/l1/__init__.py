"""The methods for an L1 penalty, which work on a few of the features at a time."""
