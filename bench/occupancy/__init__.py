"""Estimates how a model would use a GPU that is not there, from the logging driver's log."""
