from dnnc.onnxruntime.capi.onnxruntime_pybind11_state import *  # noqa: F403
