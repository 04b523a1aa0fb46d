"""The programs in programs/ use bundles as a user would, and exit with 1 on a surprise."""

import functools
import shutil
from pathlib import Path

import onnx
import pytest
from lookup_model import LOOKUP
from networks import DIGITS
from support import ROOT, dnnc, run

PROGRAMS = Path(__file__).parent / "programs"
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
TARGETS = [pytest.param("cpu", marks=pytest.mark.quick), "opencl"]


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    """Gives a folder with the libraries, the headers and the data of both models for a target."""

    @functools.cache
    def build(target):
        folder = tmp_path_factory.mktemp(target)
        onnx.save(LOOKUP, folder / "lookup.onnx")
        shutil.copy(DIGITS / "sample.npy", folder)
        for name, model in ("digits", DIGITS / "model.onnx"), ("lookup", folder / "lookup.onnx"):
            dnnc(model, "--name", name, "-t", target, "--weights", "file", "-o", folder / name)
            run("make", f"lib{name}.a", cwd=folder / name)
            shutil.move(folder / name / f"{name}.weights", folder)
        return folder

    return build


def build_and_run(source, folder, *flags, arguments=()):
    compiler = ["c++", "-std=c++11"] if source.suffix == ".cpp" else ["cc", "-std=c11"]
    libraries = ["digits/libdigits.a", "lookup/liblookup.a", "-lm", "-lpthread", "-lOpenCL"]
    command = [*compiler, *STRICT, "-Idigits", "-Ilookup", source, *libraries, *flags]
    run(*command, "-o", source.stem, cwd=folder)
    return run(folder / source.stem, *arguments, cwd=folder).stdout


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "program",
    ["static_shapes.c", "dynamic_shapes.c", "weights.c", "no_context.c", "two_bundles.cpp"],
)
def test_program(bundles, program, target):
    build_and_run(PROGRAMS / program, bundles(target))


def test_the_caller_may_supply_all_memory(bundles):
    # The library's calls of an allocator are bound to abort.
    allocators = ["malloc", "calloc", "realloc", "posix_memalign", "aligned_alloc"]
    stand_ins = bundles("cpu") / "no_allocators.c"
    stand_ins.write_text(
        "#include <stdlib.h>\n"
        + "".join(f"void __wrap_{name}(void) {{ abort(); }}\n" for name in allocators)
    )
    wraps = [f"-Wl,--wrap={name}" for name in allocators]
    build_and_run(PROGRAMS / "own_memory.c", bundles("cpu"), stand_ins, *wraps)


def test_the_caller_may_supply_a_queue_and_buffers(bundles):
    build_and_run(PROGRAMS / "own_queue.c", bundles("opencl"))


@pytest.mark.parametrize("target", TARGETS)
def test_the_example_program_reads_a_seven(bundles, target):
    example = ROOT / "examples" / "digits"
    text = build_and_run(example / "classify.c", bundles(target), arguments=[example / "seven.pgm"])
    assert "This is a 7" in text


@pytest.mark.parametrize("target", TARGETS)
def test_symbols_are_prefixed_and_none_is_mutable(bundles, target):
    table = run("nm", "--format=sysv", "--defined-only", bundles(target) / "digits/libdigits.a")
    rows = [line.replace(" ", "").split("|") for line in table.stdout.splitlines() if "|" in line]
    assert rows
    for name, _, kind, *_, section in rows:
        assert kind.islower() or name.startswith("digits_")
        assert section.startswith((".text", ".rodata", ".data.rel.ro")), name
