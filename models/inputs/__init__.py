"""Photographs, text, speech and digits for the models to read."""
