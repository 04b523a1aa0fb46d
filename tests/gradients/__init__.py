"""Checks gradients against finite differences in float64."""
