"""The GPU kernels under Oclgrind. PoCL runs a work-group's items in turn, and so hides races."""

import functools
import os
import re
from pathlib import Path

import pytest
from gpu_networks import RAGGED, gpu_kernels, gpu_networks, norm
from networks import Network
from support import dnnc, run

pytestmark = pytest.mark.full

OCLGRIND = ["oclgrind", "--data-races", "--uninitialized", "--check-api", "--num-threads", "1"]
# It cannot follow uninitialised values through optimised code.
OCLGRIND += ["--build-options", "-cl-opt-disable"]
NETWORKS = gpu_networks()

# Each schedule, as patterns that one kernel's text must match, or with a "!" must not.
STAGED = r"barrier\(.*const \w+ b0 = .*const \w+ a0 = shared_"
SLICES = r"for \(\w+ s\d+ = 1;"
SHARED_REDUCTION = r"for \(\w+ k\d+ = (slice\d+|item);"
SCHEDULES = {
    "a map": ["!for \\(", "!sum0", "!item"],
    "a window": [r"\A(depthwise|maxpool)", "!item", "!vfloat"],
    "a program": [r"\Acumsum", "!item"],
    "a staged product of several steps": [STAGED, r"for \(\w+ step"],
    "a staged product in slices": [STAGED, SLICES],
    "a staged product that fetches vectors": [STAGED, r"vfloat rows0", r"vfloat columns0"],
    "a staged product that fetches elements": [STAGED, r" float rows0", r" float columns0"],
    "a staged product of integers": ["int32_t rows0", "shared_int32"],
    "an implicit convolution": [r"\Aconv3x", STAGED],
    "a one-row product over columns": [r"\Amatmul", SHARED_REDUCTION, "v_fma", f"!{STAGED}"],
    "a one-row product along rows": [r"\Agemm", SHARED_REDUCTION, f"!{STAGED}"],
    "a shared row, joined in two rounds": [r"\Areducesum", SHARED_REDUCTION, f"{SLICES}.*{SLICES}"],
    "shared columns": [r"\Areducemean", SHARED_REDUCTION],
    "a fused norm": [r"\Alayernorm", r"__local \w+ float stage", SHARED_REDUCTION, "sqrt"],
    "a fused Softmax on vectors": [r"\Asoftmax", r"__local \w+ float stage", "v_lane_max"],
    "online attention": ["weight_sum", "barrier", "!scratch"],
}
STATIC_SCHEDULES = {
    "attention over a split of the keys": ["weight_sum", "split0", "barrier"],
    "the joining of those splits": [r"\A\w*softmax\w*_joined", "weight_sum", "!barrier"],
    "the joining of a split product": [r"\Amatmul_relu_joined"],
    "fused products": [f"{STAGED}.*barrier.*const \\w+ a\\d+ = shared_"],
}
# These pay only at sizes too large to interpret, which the compiler assumes of open ones.
SYMBOLIC_SCHEDULES = {
    "a window of vectors and rows": [r"\Adepthwise", "!item", "vfloat sum1"],
    "a staged product with a large register tile": [STAGED, "vfloat sum3"],
    "Winograd's input transform": [r"\Awinograd"],
    "Winograd's products": [r"\Aproducts", STAGED],
    "work-groups that own scratch": ["FOR_EACH_TASK", "CLK_GLOBAL_MEM_FENCE"],
}


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return functools.cache(lambda name: NETWORKS[name].write(tmp_path_factory.mktemp(name)))


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    """Links programs/copy_by_kernel.c into the bench driver."""
    source = Path(__file__).parent / "programs" / "copy_by_kernel.c"
    copier = tmp_path_factory.mktemp("copier") / "copier.o"
    run("cc", "-Wall", "-Wextra", "-Werror", "-c", source, "-o", copier)
    wraps = "-Wl,--wrap=clEnqueueWriteBuffer,--wrap=clEnqueueCopyBuffer"
    return os.environ | {"DNNC_PROGRAM_CACHE": "off", "LDFLAGS": f"{copier} {wraps}"}


def matches(kernel, pattern):
    return bool(re.search(pattern.removeprefix("!"), kernel, re.DOTALL)) != pattern.startswith("!")


@pytest.mark.parametrize("kind", ["static", "symbolic"])
def test_the_networks_cover_every_schedule(cases, kind, tmp_path):
    kernels = []
    for name in NETWORKS:
        if name.endswith(kind):
            dnnc(cases(name) / "model.onnx", "-t", "opencl", "--no-validate", "-o", tmp_path)
            kernels += gpu_kernels((tmp_path / "model.cl").read_text())
    wanted = SCHEDULES | (SYMBOLIC_SCHEDULES if kind == "symbolic" else STATIC_SCHEDULES)
    missing = [
        schedule
        for schedule, patterns in wanted.items()
        if not any(all(matches(kernel, pattern) for pattern in patterns) for kernel in kernels)
    ]
    assert not missing


# The small set has the same loops as the first, and the direct set only a few of its own.
@pytest.mark.parametrize(
    ("name", "schedules"),
    [
        *((name, "gpu") for name in NETWORKS),
        ("attention-static", "small"),
        *((name, "direct") for name in ("products-symbolic", "decoding-static")),
    ],
)
def test_kernels_are_right_and_the_log_is_empty(cases, env, name, schedules):
    # Oclgrind exits with 0 whatever it finds. Its log goes to standard error, which dnnc passes on.
    env = env | {"DNNC_EMULATOR": " ".join(OCLGRIND)}
    flags = ["-t", "opencl", "--device", "Oclgrind", "--schedules", schedules]
    assert dnnc("verify", cases(name), *flags, env=env).stderr == ""


@pytest.fixture(scope="module")
def log_after(env, tmp_path_factory):
    """Gives a function that makes one edit in a bundle's kernels, and returns Oclgrind's log."""
    folder = tmp_path_factory.mktemp("edited")
    net = Network(RAGGED[0])
    norm(net)
    dnnc(net.write(folder / "case") / "model.onnx", "-t", "opencl", "-o", folder)
    source = (folder / "model_data.c").read_text()

    def edit_and_run(pattern, replacement):
        edited, count = re.subn(pattern, replacement, source, count=1)
        assert count
        (folder / "model_data.c").write_text(edited)
        run("make", "model_bench", "CFLAGS=-O0", cwd=folder, env=env)
        command = [*OCLGRIND, "--log", "log", "./model_bench", "--runs", 0]
        run(*command, cwd=folder, env=env)
        return (folder / "log").read_text()

    return edit_and_run


def test_a_removed_barrier_is_caught(log_after):
    barrier = r"barrier\(CLK_LOCAL_MEM_FENCE\);"
    assert log_after(barrier, r"\g<0>") == ""
    assert "data race at local memory" in log_after(barrier, ";")


def test_an_access_out_of_bounds_is_caught(log_after):
    assert "Invalid write of size 4 at local memory" in log_after(
        r"(shared_float32)\[\d+\];", r"\1[4];"
    )


def test_an_uninitialised_read_is_caught(log_after):
    assert "Uninitialized value" in log_after(r"stage0\[[^\]]*\] = ", "float lost = ")
