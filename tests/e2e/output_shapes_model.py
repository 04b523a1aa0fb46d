"""A model with an output of each kind of shape. As a script, it saves itself to a path."""

import sys

import onnx

SHAPES = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["" : 20]>
    shapes (float[n, 1, width] x, int64 count)
        => (float[n, 1, a] pooled, int64[3, b] places, int64[c] numbers, float total)
        <int64 zero = {0}, int64 one = {1}>
    {
        pooled = MaxPool<kernel_shape = [5], strides = [2]>(x)
        places = NonZero(x)
        numbers = Range(zero, count, one)
        total = ReduceSum<keepdims = 0>(x)
    }
""")

if __name__ == "__main__":
    onnx.save(SHAPES, sys.argv[1])
