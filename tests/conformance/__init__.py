"""The ONNX backend suite and the schemas of its operators, as checks of dnnc."""
