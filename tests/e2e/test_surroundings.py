"""The command among other programs: its standard output, its C compiler, and Make and Ninja."""

import os
import shlex
import shutil
import subprocess
import sys
import time

import numpy as np
import onnx
import pytest
from networks import DIGITS
from support import DNNC, ROOT, dnnc, run
from text_models import parse

MODEL = DIGITS / "model.onnx"


@pytest.fixture(autouse=True)
def quick_builds(monkeypatch):
    monkeypatch.setenv("CFLAGS", "-O0")


def with_output(redirection, *command, cwd):
    words = shlex.join(map(str, command))
    return run("sh", "-c", f"{words} {redirection}", status=1, cwd=cwd).stderr


@pytest.mark.parametrize("redirection", ["> /dev/full", ">&-"])
@pytest.mark.parametrize(
    "command",
    [
        [MODEL],
        [MODEL, "--dump", "import"],
        ["run", MODEL],
        ["verify", DIGITS],
        ["bench", MODEL, "--runs", 1, "--json"],
        ["inspect", MODEL, "--json"],
        ["devices"],
        ["operators"],
        ["print", "man"],
        ["--help"],
        ["--version"],
    ],
    ids=lambda command: str(command[0]).split("/")[-1],
)
def test_output_that_cannot_be_written_is_a_failure(command, redirection, tmp_path):
    quicker = ["--no-validate"] if {MODEL, DIGITS} & set(command) else []
    messages = with_output(redirection, DNNC, *command, *quicker, cwd=tmp_path)
    assert "cannot write to standard output" in messages


def test_a_bundles_programs_notice_it_too(tmp_path):
    dnnc(MODEL, "-o", tmp_path)
    run("make", "model_example", "model_bench", cwd=tmp_path)
    for command in (["./model_example"], ["./model_bench", "--runs", 1]):
        assert "No space left" in with_output("> /dev/full", *command, cwd=tmp_path)


def test_a_reader_that_has_gone_is_no_bug():
    reader, writer = os.pipe()
    os.close(reader)
    command = [DNNC, "bench", MODEL, "--runs", "1"]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True, check=False)
    os.close(writer)
    assert result.returncode == 1
    assert result.stderr.endswith("cannot write to standard output: Broken pipe\n")


@pytest.mark.parametrize("spelling", ["{}", '"{}" -g0', "'{}'", "escaped"])
def test_the_compiler_and_its_flags_may_hold_spaces(spelling, tmp_path):
    compiler = tmp_path / "my tools/c c"
    compiler.parent.mkdir()
    compiler.write_text(
        f'#!/bin/sh\nprintf "%s\\n" "$@" > "{tmp_path}/words"\necho reached\nexit 1'
    )
    compiler.chmod(0o755)
    escaped = str(compiler).replace(" ", "\\ ")
    variables = {
        "CC": escaped if spelling == "escaped" else spelling.format(compiler),
        "CFLAGS": r"""-I"a b" '-DTEXT="c d"' -De\ f "-Dg=\"\h\"" """,
        "DNNC": DNNC,
        "DNNC_CACHE": str(tmp_path / "cache"),
        "PYTHONPATH": str(ROOT / "python"),
    }
    session = f"import dnnc; dnnc.InferenceSession({str(MODEL)!r})"
    for command in ([DNNC, "run", MODEL], [sys.executable, "-c", session]):
        assert "C compiler failed" in run(*command, env=os.environ | variables, status=1).stderr
        words = set((tmp_path / "words").read_text().splitlines())
        assert words >= {"-Ia b", '-DTEXT="c d"', "-De f", r'-Dg="\h"'}
        (tmp_path / "words").unlink()


def test_a_quote_must_be_closed():
    result = dnnc("run", MODEL, env=os.environ | {"CFLAGS": '-I"a b'}, status=1)
    assert "$CFLAGS has a quote that is not closed" in result.stderr


AWKWARD = ["a(b)", "a(b", "c)", "a=b", "a b", "a#b", "a$b", "a:b", "a:", "a%b", "a*", "a[b]", "a?"]
AWKWARD += ["a;b", "a|b", "a&b", "a'b", 'a"b', "a\tb", "a\nb", "a ", "~a", "a<b>", "{a}", "é"]
RULES = {
    "make": "out/m.h:\n\t@touch $@ rebuilt\ninclude m.d\n",
    "ninja": "rule r\n command = touch $out rebuilt\n depfile = m.d\nbuild out/m.h: r\n",
}


@pytest.mark.parametrize("tool", RULES)
def test_a_depfile_follows_data_files_of_any_name(tool, tmp_path):
    weights = {f"w{number}": np.float32([number]) for number in range(len(AWKWARD))}
    model = parse(f"g (float[1] x) => (float[1] y) {{ y = Sum(x, {', '.join(weights)}) }}")
    for (name, value), location in zip(weights.items(), AWKWARD, strict=True):
        tensor = onnx.numpy_helper.from_array(value, name)
        (tmp_path / location).write_bytes(tensor.raw_data)
        onnx.external_data_helper.set_external_data(tensor, location)
        tensor.ClearField("raw_data")
        model.graph.initializer.append(tensor)
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    for _ in range(2):  # the second replaces the links of the first
        dnnc("m.onnx", "-o", "out", "--depfile", "m.d", "--no-validate", cwd=tmp_path)
    (tmp_path / "rules").write_text(RULES[tool])

    def rebuilds():
        (tmp_path / "rebuilt").unlink(missing_ok=True)
        run(shutil.which(tool), "-f", "rules", cwd=tmp_path)
        return (tmp_path / "rebuilt").exists()

    rebuilds()  # Ninja does not know the command yet
    for location in AWKWARD:
        assert not rebuilds(), location
        os.utime(tmp_path / location, (0, time.time() + 3600))
        assert rebuilds(), location
        os.utime(tmp_path / location, (1, 1))
