"""Checks outputs, and measures time and memory."""
