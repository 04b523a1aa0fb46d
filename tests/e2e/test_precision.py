"""Integer products, narrow weights, and the options that narrow a float32 model."""

import os
import platform
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from narrow_networks import codes, write_float_case, write_integer_case, write_widened_case
from networks import CASES, Network, native_isas
from onnx.reference import ReferenceEvaluator
from support import check, dnnc, make_model, model_source, normal, run, write_case

BUILDS = [f"--isa {isa}" for isa in [*native_isas(), "portable"]]
BUILDS += [f"-t opencl --schedules {kind}" for kind in ("gpu", "cpu")]
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")
STRICT = {"CFLAGS": "-Wall -Wextra -Werror"}


@pytest.fixture(scope="module")
def integer_case(tmp_path_factory):
    return write_integer_case(tmp_path_factory.mktemp("integer"))


@pytest.fixture(scope="module")
def widened_case(tmp_path_factory):
    return write_widened_case(tmp_path_factory.mktemp("widened"))


@pytest.fixture(scope="module")
def float_case(tmp_path_factory):
    return write_float_case(tmp_path_factory.mktemp("float"))


@pytest.fixture(params=["integer_case", "widened_case"])
def narrow_case(request):
    return request.getfixturevalue(request.param)


def weights_bytes(model, folder, *flags):
    dnnc(model, "--weights", "file", "--name", "m", "-o", folder, *flags)
    return (folder / "m.weights").stat().st_size


@pytest.mark.parametrize("build", BUILDS)
def test_results_are_right(narrow_case, build):
    dnnc("verify", narrow_case, *build.split(), env=os.environ | STRICT)


def test_kernels_are_clean_under_sanitizers(narrow_case):
    flags = {"CC": "clang", "CFLAGS": "-O0 -fsanitize=address,undefined -fno-sanitize-recover=all"}
    assert dnnc("verify", narrow_case, env=os.environ | flags).stderr == ""


@pytest.mark.full
@on_x86
@pytest.mark.parametrize(
    ("isa", "compiler", "case"),
    [
        ("neon", "aarch64-linux-gnu-gcc", "integer_case"),
        ("neon", "clang --target=aarch64-linux-gnu", "widened_case"),
        ("neon+dotprod", "aarch64-linux-gnu-gcc", "integer_case"),
        ("neon+dotprod", "clang --target=aarch64-linux-gnu", "integer_case"),
    ],
)
def test_neon_under_emulation(isa, compiler, case, request):
    tools = {"CC": compiler, "DNNC_EMULATOR": "qemu-aarch64 -L /usr/aarch64-linux-gnu"}
    dnnc("verify", request.getfixturevalue(case), "--isa", isa, env=os.environ | tools | STRICT)


@pytest.mark.full
@on_x86
def test_only_a_bundle_that_uses_dot_products_needs_them(integer_case, float_case):
    old = {"CC": "aarch64-linux-gnu-gcc"}
    old["DNNC_EMULATOR"] = "qemu-aarch64 -cpu cortex-a53 -L /usr/aarch64-linux-gnu"
    flags = ["--isa", "neon+dotprod"]
    assert "lacks" in dnnc("verify", integer_case, *flags, env=os.environ | old, status=1).stderr
    dnnc("verify", float_case, *flags, env=os.environ | old)


@on_x86
def test_vnni_kernels_with_the_instruction_written_out(integer_case, tmp_path):
    """Runs everything but that instruction on any processor with AVX2."""
    loop = (
        "for (int i = 0; i < 32; i++) sum[i / 4] += ((uint8_t *)\\&data)[i] * "
        "((int8_t *)\\&weights)[i]"
    )
    compiler = tmp_path / "cc"
    compiler.write_text(
        '#!/bin/sh\nfor source; do :; done\ncase $source in *.c) cd "${source%/*}" &&\n'
        f"sed -i 's|__asm__(.*vpdpbusd.*|{loop}|; s/ | PROCESSOR_AVX_VNNI,/,/' "
        "model_avx2_vnni.h model.c\n"
        'esac\nexec cc "$@"\n'
    )
    compiler.chmod(0o755)
    dnnc("verify", integer_case, "--isa", "avx2+vnni", env=os.environ | {"CC": str(compiler)})


@on_x86
@pytest.mark.parametrize(("isa", "flag"), [("avx2", "avx_vnni"), ("avx512", "avx512_vnni")])
def test_vnni_compiles_anywhere_and_runs_where_it_can(isa, flag, integer_case, tmp_path):
    dnnc(integer_case / "model.onnx", "--isa", f"{isa}+vnni", "-o", tmp_path)
    for compiler in ("gcc", "clang"):
        run(compiler, "-O1", "-Wall", "-Werror", "-c", "model.c", cwd=tmp_path)
        assert "vpdpbusd" in run("objdump", "-d", tmp_path / "model.o").stdout
    has_it = flag in Path("/proc/cpuinfo").read_text().split()
    result = dnnc("verify", integer_case, "--isa", f"{isa}+vnni", status=0 if has_it else 1)
    assert has_it or "this processor lacks" in result.stderr


@pytest.mark.full
@on_x86
def test_one_row_of_nibbles_needs_vnni_too(tmp_path):
    net = Network()
    blocks = [net.constant(np.ones((64, 40), ml_dtypes.uint4)), net.constant(normal(2, 40))]
    net.output("MatMul", "x", net.node("DequantizeLinear", *blocks, axis=0, block_size=32))
    model = make_model(net.nodes, {"x": normal(1, 64)}, net.outputs, net.weights, opset=21)
    onnx.save(model, tmp_path / "model.onnx")
    old = os.environ | {"DNNC_EMULATOR": "qemu-x86_64 -cpu Haswell"}
    result = dnnc("run", tmp_path / "model.onnx", "--isa", "avx2+vnni", env=old, status=1)
    assert "this processor lacks AVX-VNNI" in result.stderr


def test_one_row_of_the_largest_nibbles_and_bytes_does_not_overflow(tmp_path):
    net, depth, expected = Network(), 384, []
    # Beside a largest value of 1, both lower bytes of the others are -128.
    x = np.where(np.arange(depth) % 32, -0x8080 / 2**22, 1).astype(np.float32)[None]
    nibbles = np.full((depth, 40), 15)
    nibbles[1] = 14  # or they would become one number
    for size in (32, 64, 96, 128):
        scales = normal(depth // size, 40)
        operands = net.constant(nibbles.astype(ml_dtypes.uint4)), net.constant(scales)
        net.output("MatMul", "x", net.node("DequantizeLinear", *operands, axis=0, block_size=size))
        expected.append(np.float32(x @ (nibbles * scales.repeat(size, axis=0))))
    model = make_model(net.nodes, {"x": x}, net.outputs, net.weights, opset=21)
    dnnc("verify", write_case(tmp_path, model, ({"x": x}, expected)))


@pytest.mark.parametrize("form", ["qdq", "qoperator"])
def test_layers_multiply_integers_and_pass_bytes(form, tmp_path):
    model = CASES / "exports" / f"cnn_{form}_torchscript" / "model.onnx"
    graph = dnnc(model, "--isa", "avx2", "-o", tmp_path, "--dump", "pack").stdout
    products = [line for line in graph.splitlines() if " contract" in line]
    assert len(products) > 2
    assert all(re.search(r"\bu?int8\[", line) for line in products[:-1])
    assert "v_dot" in model_source(tmp_path)


@pytest.mark.parametrize("isa", ["avx2", "avx512+vnni"])
def test_the_widened_case_reaches_the_forms_for_one_row_and_for_many(isa, widened_case, tmp_path):
    dnnc(widened_case / "model.onnx", "--isa", isa, "-o", tmp_path)
    source = model_source(tmp_path)
    assert "v_dot_nibbles(" in source
    assert "v_store(wide" in source


def test_lines_too_short_for_a_whole_tile_widen_no_panel(tmp_path):
    net = Network()
    filters = net.constant(normal(31, 13, 3, 3).astype(np.float16))
    net.output("Conv", "x", filters, pads=[1, 0, 1, 0])
    inputs = {"x": normal(2, 13, 55, 7).astype(np.float16)}
    onnx.save(make_model(net.nodes, inputs, net.outputs, net.weights), tmp_path / "model.onnx")
    dnnc(tmp_path / "model.onnx", "--isa", "neon", "-o", tmp_path / "out")
    assert "wide" not in model_source(tmp_path / "out")


def test_sums_that_could_overflow_stay_in_floats(tmp_path):
    net, depth = Network(), 140000
    operands = ["x", net.constant(np.full((depth, 2), -128, np.int8))]
    one = net.constant(np.float32(1))
    net.output("MatMul", *(net.node("DequantizeLinear", name, one) for name in operands))
    inputs = {"x": np.full((2, depth), 128, np.uint8)}
    expected = np.full((2, 2), -128 * 128 * depth, np.float32)
    check(tmp_path, make_model(net.nodes, inputs, net.outputs, net.weights), (inputs, [expected]))


@pytest.mark.parametrize("target", ["cpu", "opencl"])
@pytest.mark.parametrize("dtype", [np.int8, np.float16])
def test_a_model_keeps_its_narrow_weights(dtype, target, tmp_path):
    net = Network()
    if dtype == np.int8:
        filters = net.constant(codes(dtype, 64, 64, 3, 3))
        filters = net.node("DequantizeLinear", filters, net.constant(np.float32(0.01)))
    else:
        filters = net.constant(normal(64, 64, 3, 3).astype(dtype))
    net.output("Conv", "x", filters, pads=[1] * 4)
    inputs = {"x": normal(1, 64, 24, 24).astype(np.float32 if dtype == np.int8 else dtype)}
    onnx.save(make_model(net.nodes, inputs, net.outputs, net.weights), tmp_path / "model.onnx")
    size = weights_bytes(tmp_path / "model.onnx", tmp_path / "out", "-t", target)
    assert size <= 1.02 * 64 * 64 * 9 * np.dtype(dtype).itemsize


@pytest.mark.parametrize(("kind", "share"), [("fp16", 0.52), ("int8", 0.28), ("int4", 0.19)])
def test_weight_types_shrink_the_weights(float_case, kind, share, tmp_path):
    model = float_case / "model.onnx"
    flags = ["--weight-type", kind, "--isa", "avx2"]  # the vectors' width decides the padding
    assert weights_bytes(model, tmp_path, *flags) < share * model.stat().st_size


def errors_in(report, marker):
    return [float(x) for x in re.findall(rf"{marker} \w+: error (\S+) of", report)]


@pytest.mark.parametrize("build", ["", "-t opencl --schedules gpu"])
@pytest.mark.parametrize(
    ("flags", "least"),
    [("--weight-type fp16", 2e-5), ("--weight-type int8", 1e-3), ("--fp16", 5e-5)],
)
def test_verify_reports_the_error(float_case, flags, least, build):
    errors = errors_in(dnnc("verify", float_case, *flags.split(), *build.split()).stdout, "ok")
    assert len(errors) == 6
    assert min(errors) > least


@pytest.mark.parametrize("subject", ["", "model.onnx"])
def test_verify_reports_what_four_bits_cost_and_checks_the_kernels(float_case, subject):
    report = dnnc("verify", float_case / subject, "--weight-type", "int4").stdout
    assert all(0.01 < error < 0.2 for error in errors_in(report, "cost") or [0])
    assert max(errors_in(report, "ok")) < 1e-5


def test_a_tolerance_that_is_given_holds_for_four_bits_too(float_case):
    dnnc("verify", float_case, "--weight-type", "int4", "--atol", 1e-3, status=1)


@pytest.mark.parametrize(("kind", "odd"), [("fp16", 1e6), ("int8", np.inf), ("int4", np.nan)])
def test_weights_that_a_type_cannot_hold_stay_as_they_are(kind, odd, tmp_path):
    net, weights = Network(), normal(64, 32)
    weights[3, 5] = odd
    net.output("MatMul", net.input(2, 64), net.constant(weights))
    dnnc("verify", net.write(tmp_path), "--weight-type", kind, "--rtol", 1e-4, "--atol", 1e-4)


@pytest.mark.parametrize("size", [0, 1e-20, 1, 1e30])
def test_one_row_keeps_float32_precision_beside_four_bits(size, tmp_path):
    """The extreme codes and a row of one sign give the largest sums that the kernel can meet."""
    net, weights = Network(), np.full((64, 40), 15, ml_dtypes.uint4)
    weights[::3, 20:] = 1
    blocks = [net.constant(weights), net.constant(np.ones((2, 40), np.float32))]
    net.output("MatMul", "x", net.node("DequantizeLinear", *blocks, axis=0, block_size=32))
    rows = [
        size * row for row in (np.ones(64), -np.linspace(0.49, 0.5, 64), np.logspace(-4, 0, 64))
    ]
    inputs = [{"x": row[None].astype(np.float32)} for row in rows]
    sets = [(x, [(x["x"] @ weights.astype(np.float64)).astype(np.float32)]) for x in inputs]
    model = make_model(net.nodes, inputs[0], net.outputs, net.weights, opset=21)
    check(tmp_path, model, *sets, flags=["--rtol", 1e-6, "--atol", 0])


@pytest.mark.parametrize("kind", ["fp16", "int8"])
def test_winograd_transforms_narrow_weights_in_each_run(kind, tmp_path):
    net = Network()
    net.outputs.append(net.conv(net.input(1, 32, 37, 41), 43, 32, 3, 3, pads=[1] * 4))
    case, flags = net.write(tmp_path / "case"), ["--weight-type", kind]
    graph = dnnc(case / "model.onnx", *flags, "-o", tmp_path / "out", "--dump", "pack").stdout
    assert re.search(r"float32\[\d, \d, \d+, 32, \d+\].* = map", graph)
    dnnc("verify", case, *flags)


@on_x86
@pytest.mark.parametrize("is_shared", [False, True])
def test_codes_are_stored_as_wide_as_their_only_reader_takes_them(is_shared, tmp_path):
    net = Network()
    zero = net.constant(np.uint8(100))
    # Powers of two keep every step exact, so that no code can fall on the other side of a tie.
    scale, weight_scale = net.constant(np.float32(1 / 16)), net.constant(np.float32(1 / 256))

    def layer(x, *shape, **attributes):
        weights = net.constant(codes(np.int8, *shape)), weight_scale, net.constant(np.int8(0))
        return net.node("QLinearConv", x, scale, zero, *weights, scale, zero, **attributes)

    expanded = layer("x", 24, 8, 1, 1)
    outputs = [layer(layer(expanded, 24, 1, 3, 3, group=24, pads=[1, 1, 1, 1]), 16, 24, 1, 1)]
    outputs += [layer(expanded, 8, 24, 1, 1)] * is_shared
    inputs = {"x": codes(np.uint8, 1, 8, 9, 7)}
    model = make_model(net.nodes, inputs, outputs, net.weights)
    data = inputs, ReferenceEvaluator(model).run(None, inputs)
    graph = check(tmp_path, model, data, flags=["--isa", "sse2", "--dump", "pack"]).stdout
    types = re.findall(r": (\w+)\[.* = (?:contract|reduce) ", graph)
    assert types[:2] == ["uint8" if is_shared else "float32", "int16"]
