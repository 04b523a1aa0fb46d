"""Stands in for the ResNet of examples/jpeg: its classes are the mean of each colour in the top
half, then in the bottom half. As a script, it saves itself to a path."""

import sys

import onnx

COLOURS = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["" : 20]>
    colours (float[1, 3, 224, 224] image) => (float[1, 6] probabilities)
    {
        means = AveragePool<kernel_shape = [112, 224], strides = [112, 224]>(image)
        by_half = Transpose<perm = [0, 2, 1, 3]>(means)
        probabilities = Flatten(by_half)
    }
""")

if __name__ == "__main__":
    onnx.save(COLOURS, sys.argv[1])
