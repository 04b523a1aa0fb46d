"""Writes shrink.onnx, which scales a drawing of any size to the 8x8 that the digits model takes."""

import onnx
import onnx.parser

MODEL = """
<ir_version: 10, opset_import: ["": 20]>
shrink (bool[height, width] ink) => (float[1, 1, 8, 8] image)
<int64[2] axes = {0, 1}, int64[4] sizes = {1, 1, 8, 8}>
{
    shades = Cast<to = 1>(ink)
    drawing = Unsqueeze(shades, axes)
    image = Resize<mode = "linear", antialias = 1>(drawing, , , sizes)
}
"""

if __name__ == "__main__":
    onnx.save(onnx.parser.parse_model(MODEL), "shrink.onnx")
