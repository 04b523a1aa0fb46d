from dnnc.onnxruntime._binding import IOBinding
from dnnc.onnxruntime._ort_value import OrtValue, SparseTensor
from dnnc.onnxruntime._session import InferenceSession

Session = InferenceSession

__all__ = ["IOBinding", "InferenceSession", "OrtValue", "Session", "SparseTensor"]
