"""Tries each operator on seeded variations of its cases in ONNX's backend suite."""
