"""ONNX Runtime's inner modules, from which programs import too.

Python loads this package under two names, so its modules define nothing, and import by one name.
"""

from . import _pybind_state, onnxruntime_inference_collection, onnxruntime_pybind11_state

__all__ = ["_pybind_state", "onnxruntime_inference_collection", "onnxruntime_pybind11_state"]
