"""A user's own build of a bundle, which knows nothing of the files that a release has added."""

import pytest
from networks import DIGITS
from support import dnnc, run

MODEL = DIGITS / "model.onnx"


@pytest.mark.parametrize(
    ("flags", "other_programs"),
    [
        (["--loss", "mse", "--only", "dense*"], ("model_bench", "model_loop")),
        (["--split", "2"], ("model_bench",)),
        (["--freestanding"], ("model_bench",)),
    ],
)
def test_every_c_file_builds_and_links_with_plain_cc(flags, other_programs, tmp_path):
    dnnc(MODEL, "-O0", "--no-validate", *flags, "-o", tmp_path)
    (tmp_path / "mpi.h").write_text("#error the machine has no MPI\n")
    run("cc", "-I.", "-c", *tmp_path.glob("*.c"), cwd=tmp_path)
    objects = [it for it in tmp_path.glob("*.o") if not it.name.startswith(other_programs)]
    run("cc", *objects, "-lm", "-lpthread", cwd=tmp_path)
    assert "output 0: [1, 10]" in run("./a.out", cwd=tmp_path).stdout


def test_the_makefile_ignores_the_common_variables_of_an_outer_make(tmp_path):
    dnnc(MODEL, "-O0", "--no-validate", "-t", "opencl", "--loss", "mse", "-o", tmp_path)
    make = ["make", "-n", "all", "shared", "bench", "train"]
    outer = [f"{name}=1" for name in ("EXE", "OPENCL", "PIC", "SHARED", "THREADS")]
    assert run(*make, *outer, cwd=tmp_path).stdout == run(*make, cwd=tmp_path).stdout
