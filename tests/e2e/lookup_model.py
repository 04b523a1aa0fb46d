"""A model that can fail in each way that a run can. As a script, it saves itself to a path."""

import sys

import onnx

# `rows` needs valid ids, and `total`, the sum of the numbers below `count`, needs the pool.
LOOKUP = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["" : 20]>
    lookup (int64[n] ids, float[n, 1] scales, int64 count) => (float[n, 2] rows, int64 total)
        <float[3, 2] table = {1, 2, 3, 4, 5, 6}, int64 zero = {0}, int64 one = {1}>
    {
        picked = Gather(table, ids)
        rows = Mul(picked, scales)
        numbers = Range(zero, count, one)
        sums = CumSum(numbers, zero)
        total = ReduceMax<keepdims = 0>(sums)
    }
""")

if __name__ == "__main__":
    onnx.save(LOOKUP, sys.argv[1])
