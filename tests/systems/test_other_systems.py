"""A sample of what docs/systems.md claims. `python -m systems` runs all the cases."""

import json
import os
import re

import numpy as np
import onnx
import pytest
from support import ROOT, dnnc, reference, run

from systems import FOREIGN_NAME, MINGW, SYSTEMS, verify, windows, zig

pytestmark = pytest.mark.full

DIGITS = ROOT / "models/digits"
STRICT = "CFLAGS=-O0 -Wall -Wextra -Werror"
WITH_MINGW = [f"CC={MINGW}", "AR=x86_64-w64-mingw32-ar", STRICT]
CLANG_CL = ["-G", "Ninja", "--toolchain", ROOT / "tests/systems/wine_clang_cl.cmake"]
CLANG_CL += ["-DCMAKE_BUILD_TYPE=Release"]
WINES_OPENCL = "/usr/lib/x86_64-linux-gnu/wine/x86_64-windows/opencl.dll"


@pytest.fixture(scope="module")
def wine(tmp_path_factory):
    with windows(tmp_path_factory.mktemp("wine")) as variables:
        yield os.environ | variables


def bundle(folder, *flags):
    dnnc(DIGITS / "model.onnx", "--name", "digits", "--no-validate", *flags, "-o", folder)
    return folder


def dlls_of(program):
    table = run("x86_64-w64-mingw32-objdump", "-p", program).stdout
    return {name.lower() for name in re.findall(r"DLL Name: (\S+)", table)}


@pytest.mark.parametrize("system", ["windows", "musl"])
def test_a_case_with_threads_and_a_foreign_path(system, wine, tmp_path):
    case = ROOT / "tests/cases/exports/cnn_dynamo"
    assert verify(case, wine | SYSTEMS[system], tmp_path) is None


def test_gcc_assumes_no_alignment_of_wide_vectors_on_windows(tmp_path):
    run("make", "digits.o", f"CC={MINGW}", "CFLAGS=-O0", cwd=bundle(tmp_path, "--isa", "avx512"))
    code = run("x86_64-w64-mingw32-objdump", "-d", tmp_path / "digits.o").stdout
    assert re.search(r"vmovups .*zmm", code)
    assert not re.search(r"vmov(ap[sd]|dqa\d*) ", code)


def test_weights_that_windows_cannot_read(wine, tmp_path):
    run("make", *WITH_MINGW, "digits_bench.exe", cwd=bundle(tmp_path, "--weights", "file", "-O0"))
    command = ["wine", "digits_bench.exe", "--runs", 1, "--threads", 3, "--json", "--weights"]
    (tmp_path / FOREIGN_NAME).mkdir()
    (tmp_path / "empty").touch()
    for path, cause in {
        "名": "cannot read 名: No such file",
        FOREIGN_NAME: f"cannot read {FOREIGN_NAME}: Is a directory",
        "empty": "empty is not a weights file",
        "x" * 5000: "too long",
    }.items():
        assert cause in run(*command, path, cwd=tmp_path, env=wine, status=1).stderr
    report = run(*command, "digits.weights", cwd=tmp_path, env=wine).stdout
    assert json.loads(report)["threads"] == 3


def test_training_on_windows_resumes_with_the_same_bits(wine, tmp_path):
    flags = ["--loss", "cross-entropy", "--weights", "file", "--only", "dense*", "--isa", "sse2"]
    run("make", *WITH_MINGW, "train", cwd=bundle(tmp_path, *flags))
    data = tmp_path / FOREIGN_NAME
    data.mkdir()
    np.save(data / "x.npy", np.random.default_rng(0).random((8, 1, 8, 8), np.float32))
    np.save(data / "y.npy", np.arange(8))
    examples = ["-i", f"image={FOREIGN_NAME}\\x.npy", "--labels", f"{FOREIGN_NAME}/y.npy"]

    def train(name, steps, threads):
        flags = ["--steps", steps, "--threads", threads, "--batch", 2, "--checkpoint-every", 1]
        flags += ["--checkpoint", f"{FOREIGN_NAME}/{name}"]
        return run("wine", "digits_train.exe", *examples, *flags, cwd=tmp_path, env=wine).stdout

    train("whole", 6, 1)
    train("parts", 3, 3)
    assert "resuming after step 3" in train("parts", 6, 2)
    assert sorted(os.listdir(data)) == ["parts", "whole", "x.npy", "y.npy"]
    whole, parts = ((data / name).read_bytes() for name in ("whole", "parts"))
    assert whole == parts


def test_opencl_on_windows_keeps_and_trims_its_cache(wine, tmp_path):
    """Wine hands the calls to this machine's driver."""
    folder = bundle(tmp_path, "-t", "opencl", "-O0")
    run("make", *WITH_MINGW, f"OPENCL_LIBRARY={WINES_OPENCL}", cwd=folder)
    cache = tmp_path / FOREIGN_NAME / "new"
    variables = wine | {"DNNC_PROGRAM_CACHE": f"Z:{cache}".replace("/", "\\")}

    def outputs():
        return run("wine", "digits_example.exe", cwd=folder, env=variables).stdout

    first = outputs()
    (entry,) = cache.iterdir()
    os.utime(entry, (1, 1))
    written = entry.stat().st_ino
    assert "[1, 10]" in first and outputs() == first
    assert entry.stat().st_mtime > 1 and entry.stat().st_ino == written

    old = entry.rename(cache / f"{'0' * 32}.program")
    os.truncate(old, 1 << 30)
    os.utime(old, (1, 1))
    outputs()
    assert list(cache.iterdir()) == [entry]


def check_example_with_clang_cl(folder, library, wine):
    """Builds a project around the bundle in `model`, and compares what it prints."""
    (folder / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(app C)\n"
        f"add_executable(app model/digits_example.c)\n{library}\n"
    )
    run("cmake", "-B", folder, "-S", folder, *CLANG_CL, "-DBUILD_SHARED_LIBS=ON")
    run("cmake", "--build", folder)
    assert "digits.dll" in dlls_of(folder / "app.exe")
    printed = run("wine", folder / "app.exe", cwd=folder / "model", env=wine).stdout
    zeros = {"image": np.zeros((1, 1, 8, 8), np.float32)}
    (expected,) = reference(onnx.load(DIGITS / "model.onnx"), zeros)
    np.testing.assert_allclose(np.float32([printed.split()[-10:]]), expected, rtol=1e-4)


def test_clang_cl_builds_a_dll(wine, tmp_path):
    bundle(tmp_path / "model", "--isa", "avx2,sse2", "--weights", "file")
    library = "add_subdirectory(model)\ntarget_link_libraries(app dnnc::digits)"
    check_example_with_clang_cl(tmp_path, library, wine)


def test_a_program_of_microsofts_abi_uses_mingws_dll(wine, tmp_path):
    folder = bundle(tmp_path / "model", "-O0")
    run("make", *WITH_MINGW, "shared", cwd=folder)
    assert dlls_of(folder / "digits.dll") == {"kernel32.dll", "msvcrt.dll"}
    check_example_with_clang_cl(tmp_path, f'target_link_libraries(app "{folder}/digits.lib")', wine)


@pytest.mark.parametrize(("processor", "isa"), [("x86_64", "avx2"), ("aarch64", "neon+dotprod")])
def test_a_bundle_links_for_macos(processor, isa, tmp_path):
    flags = ["--isa", isa, "--weights", "file", "--loss", "cross-entropy", "--only", "dense*"]
    tools = [f"CC={zig(f'{processor}-macos')}", "AR=llvm-ar", "CFLAGS=-O1 -Wall -Wextra -Werror"]
    run("make", *tools, "all", "shared", "train", "digits_bench", cwd=bundle(tmp_path, *flags))
    kind = {"x86_64": "X86_64", "aarch64": "ARM64"}[processor]
    for name in "libdigits.dylib", "digits_example", "digits_bench", "digits_train":
        header = run("llvm-objdump", "--macho", "--private-headers", tmp_path / name).stdout
        assert kind in header and "NOUNDEFS" in header
        assert ("@rpath/libdigits.dylib" in header) == name.endswith("dylib")


def test_the_sources_compile_for_android(tmp_path):
    """No package has Android's own headers. musl's are, like those, of a small libc for Linux."""
    compiler = "clang --target=x86_64-linux-android24 -isystem /usr/include/x86_64-linux-musl"
    folder = bundle(tmp_path, "--isa", "sse2", "--weights", "file")
    run("make", "library", f"CC={compiler} -nostdlibinc", STRICT, cwd=folder)
    assert " T digits_run\n" in run("nm", folder / "libdigits.a").stdout


@pytest.mark.parametrize(
    ("system", "target", "present", "absent"),
    [
        ("aarch64-linux-android24", "cpu", "max-page-size=16384", "-lpthread"),
        ("aarch64-linux-android24", "opencl", "-lOpenCL", "-lpthread"),
        ("arm64-apple-macos11", "opencl", "-framework OpenCL", "-lOpenCL"),
        ("wasm32-wasi", "cpu", "-lm", "-lpthread"),
    ],
)
def test_the_makefile_names_the_systems_libraries(system, target, present, absent, tmp_path):
    make = ["make", "-n", "all", "shared", f"CC=clang --target={system}"]
    commands = run(*make, cwd=bundle(tmp_path, "-t", target, "-O0")).stdout
    assert present in commands and absent not in commands


def test_the_runtime_fits_32_bits_and_has_no_threads_in_plain_wasi(tmp_path):
    folder = bundle(tmp_path, "--isa", "portable", "--loss", "cross-entropy", "--only", "dense*")
    run("make", "CC=clang --target=wasm32-wasi", "AR=llvm-ar", STRICT, "all", "train", cwd=folder)
    assert (folder / "digits_train").read_bytes().startswith(b"\0asm")


@pytest.mark.parametrize(
    ("compiler", "message"),
    [
        ("clang --target=powerpc64-linux-gnu -ffreestanding", "is for a little-endian processor"),
        ("gcc -D_MSC_VER=1940", "Build these sources with clang-cl"),
    ],
)
def test_a_build_that_cannot_work_says_why(compiler, message, tmp_path):
    folder = bundle(tmp_path, "--isa", "portable")
    assert message in run("make", f"CC={compiler}", cwd=folder, status=2).stderr
