"""This machine: its Python packages, dnnc, compilers, OpenCL devices and memory."""
