"""What `import onnxruntime` finds after `dnnc.onnxruntime.install()`."""

import sys

import dnnc.onnxruntime

sys.modules[__name__] = dnnc.onnxruntime
