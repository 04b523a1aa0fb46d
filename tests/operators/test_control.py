"""If, Loop and Scan, ranks that depend on the run, and model-local functions."""

import numpy as np
import pytest
from onnx import helper, numpy_helper
from support import normal
from text_models import int64, parse, refusal, run_failure, verify


def test_nested_loops_capture_grow_and_may_not_run(tmp_path):
    model = parse("""
        g (int64 n, float[k] x) => (float[?] grown, float[?,k] rows, float[k] total, float[k] same)
        <bool yes = {1}, int64 two = {2}, int64 zero = {0}, float most = {40}> {
            grown, same, rows = Loop (n, yes, x, x)
                <body = b (int64 i, bool go, g0, s0) => (go, g1, s0, row) {
                odd = Mod (i, two)
                is_even = Equal (odd, zero)
                g1 = If (is_even) <
                    then_branch = t () => (longer) { longer = Concat <axis = 0> (g0, s0) },
                    else_branch = e () => (negated) { negated = Neg (g0) }>
                row = Loop (i, yes, x)
                    <body = c (int64 j, bool on, r0) => (on, r1) { r1 = Add (r0, x) }>
            }>
            total = Loop ("", yes, x) <body = w (int64 i, bool go, t0) => (again, t1) {
                t1 = Add (t0, t0)
                size = ReduceL1 <keepdims = 0> (t1)
                again = Less (size, most)
            }>
        }""")
    feeds = [{"n": int64(n), "x": normal(k)} for n, k in [(5, 3), (1, 1), (4, 20)]]
    x = np.array([1, 2, -2], np.float32)
    no_trips = {"n": int64(0), "x": x}, [x, np.zeros((0, 3), np.float32), 8 * x, x]
    verify(tmp_path, model, *feeds, no_trips)


def test_a_total_takes_its_rank_from_the_first_trip(tmp_path):
    model = parse("""
        g (float[n,3] x) => (float[3] total, float[n,3] partial)
        <bool yes = {1}, float zero = {0}> {
            n = Shape <end = 1> (x)
            total, partial = Loop (n, yes, zero)
                <body = b (int64 i, bool go, t0) => (go, t1, copy) {
                row = Gather (x, i)
                t1 = Add (t0, row)
                copy = Identity (t1)
            }>
        }""")
    samples = normal(1, 3), normal(4, 3)
    verify(tmp_path, model, *[({"x": x}, [x.sum(0), x.cumsum(0)]) for x in samples])


def test_scan_along_any_axis_in_either_direction(tmp_path):
    model = parse("""
        g (float[2] s, float[2,n] a, float[n,2] b) => (float[2] last, float[2,n] y, float[n,2] z) {
            last, y, z = Scan (s, a, b) <num_scan_inputs = 2,
                scan_input_axes = [-1, 0], scan_input_directions = [1, 0],
                scan_output_axes = [1, 0], scan_output_directions = [0, 1],
                body = b (float[2] s0, float[2] u, float[2] v)
                        => (float[2] s1, float[2] p, float[2] q) {
                    p = Mul (s0, u)
                    s1 = Add (p, v)
                    q = Neg (s1)
                }>
        }""")
    verify(
        tmp_path, model, *[{"s": normal(2), "a": normal(2, n), "b": normal(n, 2)} for n in (1, 5)]
    )


def test_scan_of_opset_8_has_a_length_for_each_item(tmp_path):
    model = parse(
        """
        g (int64[b] n, float[b,2] s, float[b,t,2] x) => (float[b,2] last, float[b,t,2] y) {
            last, y = Scan (n, s, x, x) <num_scan_inputs = 2, directions = [0, 1],
                body = b (float[2] s0, float[2] u, float[2] v) => (float[2] s1, float[2] p) {
                    p = Mul (s0, u)
                    s1 = Add (p, v)
                }>
        }""",
        opset=8,
    )
    verify(tmp_path, model, {"n": int64([4, 1, 3]), "s": normal(3, 2), "x": normal(3, 4, 2)})


def test_an_ill_typed_branch_fails_only_when_taken(tmp_path):
    model = parse("""
        g (bool c, float[2,3] x) => (float[2,3] y) {
            y = If (c) <then_branch = t () => (bad) { bad = MatMul (x, x) },
                        else_branch = e () => (good) { good = Neg (x) }>
        }""")
    x = normal(2, 3)
    verify(tmp_path, model, ({"c": np.array(False), "x": x}, [-x]))
    assert "MatMul 'bad'" in run_failure(tmp_path, model, {"c": np.array(True), "x": x})


def squeeze_if(source, result):
    """What TorchScript writes for `source.squeeze(-1)`."""
    return f"""
        {result}_size = Shape <start = -1> ({source})
        {result}_is_one = Equal ({result}_size, one)
        {result} = If ({result}_is_one) <
            then_branch = t () => ({result}_a) {{ {result}_a = Squeeze ({source}, last) }},
            else_branch = e () => ({result}_b) {{ {result}_b = Identity ({source}) }}>
    """


CONSTANTS = "<int64[1] one = {1}, int64[1] last = {-1}, int64[2] rows = {2, -1}>"


def test_consumers_are_lowered_for_each_rank(tmp_path):
    model = parse(f"""
        g (float[2,n] x, float[2,m] w, bool c) => (float[2,?] y, int64 rank, float[2,?] z)
        {CONSTANTS} {{
            {squeeze_if("x", "a")}
            {squeeze_if("w", "b")}
            shape = Shape (a)
            rank = Size (shape)
            sum = Add (a, b)
            y = Reshape (sum, rows)
            nested = If (c) <then_branch = t () => (d) {{ {squeeze_if("x", "d")} }},
                             else_branch = e () => (f) {{ f = Neg (x) }}>
            z = Reshape (nested, rows)
        }}""")
    sizes = [(1, 1, True), (1, 2, False), (2, 1, True), (3, 3, False)]
    verify(
        tmp_path,
        model,
        *[{"x": normal(2, n), "w": normal(2, m), "c": np.array(c)} for n, m, c in sizes],
    )


def test_many_squeezes_do_not_multiply(tmp_path):
    count = 20
    inputs = ", ".join(f"float[2,n{i}] x{i}" for i in range(count))
    sums = "".join(
        f"{squeeze_if(f'x{i}', f'a{i}')} s{i} = ReduceSum <keepdims = 0> (a{i})\n"
        for i in range(count)
    )
    terms = ", ".join(f"s{i}" for i in range(count))
    model = parse(f"g ({inputs}) => (float y) {CONSTANTS} {{ {sums} y = Sum ({terms}) }}")
    verify(tmp_path, model, {f"x{i}": normal(2, 1 + i % 2) for i in range(count)})


def test_a_rank_that_cannot_work_becomes_a_check(tmp_path):
    model = parse(f"""
        g (float[2,3,n] x, float[3,4] w, float[2,m] v) => (float[2,4] y, float[2] z) {CONSTANTS} {{
            {squeeze_if("x", "a")}
            y = Gemm (a, w)
            {squeeze_if("v", "z")}
        }}""")
    feed = {"x": normal(2, 3, 1), "w": normal(3, 4), "v": normal(2, 1)}
    verify(tmp_path, model, feed)
    assert "Gemm 'y'" in run_failure(tmp_path, model, feed | {"x": normal(2, 3, 2)})
    assert "declared with rank 1" in run_failure(tmp_path, model, feed | {"v": normal(2, 2)})


def test_squeeze_without_axes_follows_the_run(tmp_path):
    model = parse(f"""
        g (float[n,1,2] x) => (float[2,?] y) {CONSTANTS} {{
            squeezed = Squeeze (x)
            flipped = Transpose (squeezed)
            y = Reshape (flipped, rows)
        }}""")
    verify(tmp_path, model, {"x": normal(1, 1, 2)}, {"x": normal(3, 1, 2)})


def test_functions_nest_overload_and_take_attributes(tmp_path):
    model = parse("""
        g (float[n] x, bool c) => (float[n] a, float[n] b, float[n] d, float[n] e, float[n] f) {
            a = local.leaky (x)
            b = local.outer <slope = 0.25> (x)
            d = local.outer (x)
            e = local.leaky:negated (x)
            v = Abs (x)
            f = local.maybe <work = w () => (r) { r = Sqrt (v) }> (c, x)
        }
        <domain: "local", opset_import: ["" : 21]>
        leaky <alpha: float = 0.5> (v) => (y) { y = LeakyRelu <alpha: float = @alpha> (v) }
        <domain: "local", overload: "negated", opset_import: ["" : 21]>
        leaky (v) => (y) { y = Neg (v) }
        <domain: "local", opset_import: ["" : 21, "local" : 1]>
        outer <slope> (v) => (y) { y = local.leaky <alpha: float = @slope> (v) }
        <domain: "local", opset_import: ["" : 21]>
        maybe <work> (c, v) => (y) {
            y = If (c) <then_branch: graph = @work, else_branch = e () => (z) { z = Neg (v) }>
        }""")
    x = np.array([-4, 9], np.float32)
    expected = np.array([[-2, 9], [-1, 9], [-2, 9], [4, -9], [2, 3]], np.float32)
    verify(tmp_path, model, ({"x": x, "c": np.array(True)}, expected))


@pytest.mark.parametrize(("callee", "message"), [(0, "calls itself"), (40, "more than")])
def test_functions_cannot_expand_without_end(tmp_path, callee, message):
    header = '<domain: "local", opset_import: ["" : 21, "local" : 1]>'
    functions = "".join(
        f"{header} f{i} (x) => (y) {{ t = local.f{j} (x)\n y = local.f{j} (t) }}\n"
        for i, j in enumerate([*range(1, 40), callee])
    )
    model = parse(f"""g (float x) => (float y) {{ y = local.f0 (x) }}
        {functions} {header} f40 (x) => (y) {{ y = Neg (x) }}""")
    assert message in refusal(tmp_path, model)


def test_sparse_initializers_with_either_kind_of_index(tmp_path):
    model = parse("g (float[2,3] x) => (float[2,3] y) { y = Sum (x, flat, paired) }")
    for name, indices in ("flat", [1, 5]), ("paired", [[0, 0], [1, 2]]):
        values = numpy_helper.from_array(np.array([2, 7], np.float32), name)
        sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(int64(indices)), [2, 3])
        model.graph.sparse_initializer.append(sparse)
    expected = np.array([[3, 3, 1], [1, 1, 15]], np.float32)
    verify(tmp_path, model, ({"x": np.ones((2, 3), np.float32)}, [expected]))
