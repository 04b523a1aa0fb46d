"""Random valid graphs that aim at the passes, checked against ONNX Runtime."""
