"""Sorting, scattering, resizing, sampling and convolution, beyond what the ONNX suite tries."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pytest
from onnx import helper
from support import check, dnnc, make_model, normal, write_case


@dataclass
class Known:
    """An operand that is an initializer."""

    value: np.ndarray


@dataclass
class Open:
    """An input whose every dimension is symbolic."""

    value: np.ndarray


class Nodes:
    """Independent nodes in one model, which costs one C compilation."""

    def __init__(self):
        self.nodes, self.inputs, self.weights, self.shapes = [], {}, {}, {}

    def operand(self, given):
        if given is None:
            return ""
        name = f"x{len(self.inputs) + len(self.weights)}"
        if isinstance(given, Known):
            self.weights[name] = given.value
        elif isinstance(given, Open):
            self.inputs[name] = given.value
            self.shapes[name] = [f"{name}_{axis}" for axis in range(given.value.ndim)]
        else:
            self.inputs[name] = given
        return name

    def add(self, operator, *operands, outputs=1, **attributes):
        results = [f"y{len(self.nodes)}_{position}" for position in range(outputs)]
        names = [self.operand(given) for given in operands]
        self.nodes.append(helper.make_node(operator, names, results, **attributes))

    def model(self, opset=20):
        outputs = [name for node in self.nodes for name in node.output]
        return make_model(self.nodes, self.inputs, outputs, self.weights, opset, self.shapes)

    def check(self, folder, opset=20):
        check(folder, self.model(opset), self.inputs)


def ints(*values):
    return np.array(values, np.int64)


def floats(*values):
    return np.array(values, np.float32)


def with_ties(*shape):
    return np.round(normal(*shape)) + np.float32(0)


def test_ordering_is_stable_and_sizes_follow_the_data(tmp_path):
    nodes = Nodes()
    for k, largest in [(0, 1), (5, 1), (17, 0)]:
        nodes.add("TopK", Open(with_ties(3, 17, 2)), ints(k), axis=1, largest=largest, outputs=2)
    nodes.add("NonZero", Open(with_ties(3, 4, 5)))
    nodes.add("NonZero", Open(normal(0, 3)))
    nodes.add("Compress", Open(normal(3, 4)), np.array([True, False, True]), axis=-1)
    nodes.add("Unique", Open(with_ties(2, 30)), axis=1, sorted=0, outputs=4)
    nodes.add("CumSum", Open(normal(3, 4, 5)), np.array(-2), exclusive=1, reverse=1)
    nodes.add("CumSum", Known(normal(3, 4)), Known(np.array(1)), exclusive=1)
    boxes, scores = np.abs(normal(2, 40, 4)), with_ties(2, 3, 40)
    nodes.add("NonMaxSuppression", Open(boxes), scores, ints(7), floats(0.2), floats(-1))
    nodes.add("NonMaxSuppression", boxes, scores, Known(ints(2**63 - 1)), center_point_box=1)
    nodes.check(tmp_path)


def test_scatters_take_repeated_indices_in_order(tmp_path):
    nodes = Nodes()
    data = Open(normal(4, 5, 3))
    indices = np.random.default_rng(0).integers(-3, 3, (3, 4, 2))
    for reduction in ["none", "mul"]:
        nodes.add("ScatterElements", data, indices, normal(3, 4, 2), axis=-1, reduction=reduction)
    nodes.add("ScatterND", data, Open(indices), normal(3, 4, 3), reduction="add")
    corners = ints(0, 3, 16, 18).reshape(1, 1, 2, 2)
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    nodes.add("MaxUnpool", normal(1, 1, 2, 2), corners, ints(1, 1, 5, 5), **window)
    nodes.check(tmp_path)


def test_resize(tmp_path):
    nodes = Nodes()
    image = Open(normal(1, 2, 10, 7))
    for mode, alignment in product(["nearest", "cubic"], ["half_pixel_symmetric", "asymmetric"]):
        # As a float, 0.7 is a little less, yet ten pixels must give seven.
        scales = Known(floats(1, 1, 0.7, 3))
        nodes.add(
            "Resize", image, None, scales, mode=mode, coordinate_transformation_mode=alignment
        )
    smooth = {"mode": "linear", "antialias": 1, "exclude_outside": 1, "axes": [2, 3]}
    nodes.add("Resize", image, None, None, ints(14, 3), **smooth)
    nodes.add("Resize", image, None, None, Known(ints(1, 2, 4, 5)), mode="linear")
    nodes.add("Resize", Open(normal(3, 9, 8)), None, None, Known(ints(2, 4, 5)), mode="linear")
    crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 5.0}
    roi = floats(0, 0, -0.1, 0.2, 1, 1, 0.7, 1)
    nodes.add("Resize", image.value, Known(roi), None, Known(ints(1, 2, 6, 9)), **crop)
    nodes.check(tmp_path)


def test_aligned_corners_of_a_length_that_is_not_whole(tmp_path):
    aligned = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    scales = {"half": floats(1, 0.5), "more": floats(1, 1.5)}
    nodes = [helper.make_node("Resize", ["x", "", s], [f"y_{s}"], **aligned) for s in scales]
    inputs = {"x": floats(0, 1, 2, 3, 4)[None]}
    model = make_model(nodes, inputs, ["y_half", "y_more"], scales, shapes={"x": [1, "width"]})
    check(tmp_path, model, (inputs, [floats(0, 4)[None], floats(*np.linspace(0, 4, 7))[None]]))


def test_nearest_resize_takes_the_lower_pixel_when_exactly_halfway(tmp_path):
    node = helper.make_node("Resize", ["x", "", "", "sizes"], ["y"])
    runs = []
    for width in (560, 896):
        # The ceiling of (i + 1/2) * width / 150 - 1, in integers.
        pixels = ((2 * np.arange(150) + 1) * width - 1) // 300
        runs.append(({"x": floats(*range(width))}, [floats(*pixels)]))
    model = make_model([node], runs[0][0], ["y"], {"sizes": ints(150)}, shapes={"x": ["width"]})
    check(tmp_path, model, *runs)


def test_nearest_resize_of_opset_10_rounds_up_when_it_shrinks(tmp_path):
    nodes = Nodes()
    nodes.add("Resize", normal(1, 2, 5, 7), Known(floats(1, 1, 0.6, 1.5)))
    nodes.check(tmp_path, opset=10)


def test_transposed_convolution(tmp_path):
    nodes = Nodes()
    for kernel, group, attributes in [
        ((4, 2), 1, {"strides": [2, 2], "pads": [3, 0, 0, 1], "output_padding": [1, 0]}),
        ((3, 3), 2, {"strides": [2, 2], "dilations": [2, 1], "pads": [1, 1, 1, 1]}),
        ((3, 1), 4, {"dilations": [2, 1], "pads": [5, 0, 3, 0]}),
        ((3, 4), 1, {"strides": [2, 2], "auto_pad": "SAME_LOWER"}),
    ]:
        weights, bias = Known(normal(4, 3, *kernel)), Known(normal(3 * group))
        image = Open(normal(2, 4, 5, 6))
        nodes.add("ConvTranspose", image, weights, bias, group=group, **attributes)
    nodes.check(tmp_path)


def test_sampling_and_pooling_regions(tmp_path):
    nodes = Nodes()
    image = Open(normal(2, 3, 9, 11))
    grid = normal(2, 3, 6, 2) * 2
    for mode, padding in [("cubic", "border"), ("linear", "reflection")]:
        nodes.add("GridSample", image, grid, mode=mode, padding_mode=padding, align_corners=1)
    regions = floats([0, 1, 2, 9, 7], [1, -3, -2, 4, 30], [1, 5, 5, 5, 5], [0, 20, 8, 2, 3])
    nodes.add("RoiAlign", image, regions[:, 1:], ints(0, 1, 1, 0), output_height=2, output_width=3)
    nodes.add("MaxRoiPool", image, regions, pooled_shape=[2, 3], spatial_scale=0.5)
    nodes.add("GlobalLpPool", image, p=3)
    nodes.check(tmp_path)


@pytest.mark.parametrize(
    ("operator", "operands", "message"),
    [
        ("TopK", [normal(3), ints(4)], "k is larger"),
        ("ScatterND", [normal(3), ints([3]), normal(1)], "out of range"),
        ("Resize", [normal(3), None, Known(floats(-1))], "must be positive"),
    ],
)
def test_bad_operands_are_reported(tmp_path, operator, operands, message):
    nodes = Nodes()
    nodes.add(operator, *operands)
    case = write_case(tmp_path, nodes.model(), (nodes.inputs, []))
    result = dnnc("run", case / "model.onnx", "--data", case / "test_data_set_0", status=1)
    assert message in result.stderr
