"""Turns the JSON that the commands write into the figures of the manual."""
