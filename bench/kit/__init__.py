"""The kit that tries dnnc on a GPU. It needs only the standard library of Python 3.8."""
