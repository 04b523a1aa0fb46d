"""A large model's kernels lie in several files, and every way to build them gives one program."""

import os
import re

import pytest
from networks import CASES, DIGITS
from support import dnnc, run

CASE = CASES / "exports" / "vit_dynamo"
STRICT = ["-std=c11", "-Wall", "-Wextra", "-Werror"]


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    dnnc(CASE / "model.onnx", "--isa", "neon", "-o", folder)
    return folder


def kernels_in(folder, *objects):
    return sorted(re.findall(r" T (model_kernel_\w+)", run("nm", *objects, cwd=folder).stdout))


def test_a_small_model_keeps_one_file(tmp_path):
    dnnc(DIGITS / "model.onnx", "-o", tmp_path)
    assert not list(tmp_path.glob("*_kernels_*"))


def test_the_files_are_balanced(bundle):
    sizes = [path.stat().st_size for path in bundle.glob("model_kernels_*.c")]
    assert len(sizes) > 1
    assert max(sizes) < 3 * min(sizes)


def test_each_kernel_is_built_once_with_or_without_the_makefile(bundle, tmp_path):
    run("make", "-j2", "CFLAGS=-O0 -Wall -Wextra -Werror", cwd=bundle)
    assert "output 0: [" in run("./model_example", cwd=bundle).stdout
    assert not kernels_in(bundle, "model.o")
    separate = kernels_in(bundle, "libmodel.a")
    assert separate

    # A build that lists the files by name knows only model.c, and one with *.c gets empty objects.
    run("cc", *STRICT, "-c", bundle / "model.c", *bundle.glob("model_kernels_*.c"), cwd=tmp_path)
    assert kernels_in(tmp_path, "model.o") == separate
    assert kernels_in(tmp_path, *os.listdir(tmp_path)) == separate


def test_an_amalgamation_has_no_more_files(tmp_path):
    dnnc(CASE / "model.onnx", "--isa", "neon", "--amalgamate", "-o", tmp_path)
    assert set(os.listdir(tmp_path)) == {"model.c", "model.h", "model_runtime.c"}
    run("cc", *STRICT, "-fsyntax-only", "model.c", cwd=tmp_path)


def test_a_failure_among_parallel_builds_is_reported(tmp_path):
    compiler = tmp_path / "cc"
    compiler.write_text('#!/bin/sh\ncase "$*" in *kernels_2.c) echo broken; exit 1; esac\n')
    compiler.chmod(0o755)
    tools = {"CC": str(compiler), "DNNC_CACHE": str(tmp_path / "cache")}
    errors = dnnc("verify", CASE, "--isa", "neon", env=os.environ | tools, status=1).stderr
    assert re.search(r"the C compiler failed: .*model_kernels_2\.c\nbroken", errors)
