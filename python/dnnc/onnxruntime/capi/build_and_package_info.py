from dnnc.onnxruntime._environment import __version__, package_name

__all__ = ["__version__", "package_name"]
