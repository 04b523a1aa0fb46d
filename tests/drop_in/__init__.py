"""dnnc in the place of ONNX Runtime, and sessions that are built ahead."""
