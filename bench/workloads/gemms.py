"""The zoo's large matrix products, each as a model of one node."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.workloads.cases import Case

# Rows, columns and depth, at batch 1. A convolution is the product that it implies.
SHAPES = {
    "vit_b16 attention": (197, 768, 768),
    "vit_b16 up": (197, 3072, 768),
    "vit_b16 down": (197, 768, 3072),
    "minilm up": (128, 1536, 384),
    "minilm down": (128, 384, 1536),
    "resnet50 56x56": (3136, 256, 64),
    "resnet50 28x28": (784, 512, 128),
    "resnet50 14x14": (196, 1024, 256),
    "resnet50 7x7": (49, 512, 2048),
    "vgg16 56x56": (3136, 256, 2304),
    "vgg16 28x28": (784, 512, 4608),
}


def gemm_cases(shapes: Sequence[tuple[int, int, int]], folder: Path) -> Iterator[Case]:
    """Without `shapes`, the zoo's."""
    generator = np.random.default_rng(0)
    for source, shape in [("gemm", shape) for shape in shapes] or SHAPES.items():
        rows, columns, depth = shape
        data = generator.standard_normal((rows, depth), np.float32)
        weights = generator.standard_normal((depth, columns), np.float32)
        graph = helper.make_graph(
            [helper.make_node("MatMul", ["a", "b"], ["c"])],
            "gemm",
            [helper.make_tensor_value_info("a", onnx.TensorProto.FLOAT, data.shape)],
            [helper.make_tensor_value_info("c", onnx.TensorProto.FLOAT, (rows, columns))],
            [numpy_helper.from_array(weights, "b")],
        )
        size = f"{rows}x{columns}x{depth}"
        path = folder / f"{size}.onnx"
        opsets = [helper.make_opsetid("", 17)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
        yield Case(f"{source}, {size}", 1, path, {"a": data}, [data @ weights], "gemm")
