"""Writes and checks a case: a folder with a model, its inputs and its expected outputs."""
