"""Writes results as tables, charts and JSON."""
