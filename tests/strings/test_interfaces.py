"""Strings through C, Python and the command line."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from support import ROOT, dnnc, run, saved
from text_models import parse

import dnnc as package
from strings.words_model import WORDS

ECHO = parse("echo (string[rows, columns] x) => (string[rows, columns] y) { y = Identity(x) }")
TABLE = [["a,b", 'é"😀'], ["", "two\nlines"]]
CSV = '"a,b","é""😀"\r\n,"two\nlines"\r\n'


@pytest.mark.parametrize("flags", [[], ["-t", "opencl"]])
def test_from_c(tmp_path, flags):
    dnnc(saved(tmp_path, WORDS), "--name", "words", "-o", tmp_path / "words", *flags)
    run("make", "libwords.a", cwd=tmp_path / "words")
    source = Path(__file__).with_name("words.c")
    libraries = ["libwords.a", "-lm", "-lpthread", "-lOpenCL"]
    run("cc", "-Wall", "-Werror", "-I.", f"-I{ROOT}", source, *libraries, cwd=tmp_path / "words")
    run(tmp_path / "words/a.out")


@pytest.fixture(scope="module")
def echo():
    return package.InferenceSession(ECHO)


@pytest.mark.parametrize(
    "given",
    [
        TABLE,
        np.array(TABLE),
        np.array(TABLE, object, order="F"),
        np.array(TABLE, np.dtypes.StringDType()),
        np.char.encode(TABLE, "utf-8"),
    ],
)
def test_python_takes_each_kind_of_array(echo, given):
    (y,) = echo.run(None, {"x": given})
    assert y.dtype == object and y.tolist() == TABLE


def test_python_keeps_odd_strings(echo):
    assert [it.type for it in echo.get_inputs() + echo.get_outputs()] == ["tensor(string)"] * 2
    odd = [[b"\xff", "\udcfe", "a\0", float("nan"), "x" * 100_000]]
    assert echo.run(None, {"x": odd})[0].tolist() == [["\udcff", "\udcfe", "a\0", "nan", odd[0][4]]]
    assert echo.run(None, {"x": [["é"]]})[0].tolist() == [["é"]]
    assert echo.run(None, {"x": np.empty((0, 3), str)})[0].shape == (0, 3)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (np.ones((1, 1)), "float64"),
        ([["a"], ["b", "c"]], "differ in length"),
        ([["\ud800"]], "surrogates"),
        (["a"], "2 axes"),
        (None, "missing"),
    ],
)
def test_python_refuses(echo, given, cause):
    with pytest.raises(package.InvalidArgument, match=cause):
        echo.run(None, {"x": given})


def write(path, contents):
    if isinstance(contents, bytes):
        path.write_bytes(contents)
    else:
        np.save(path, contents)
    return path


def test_files(tmp_path):
    """One model takes all of them, and saves them again."""
    lines = [["a,b"], [""], ['"é']]
    files = {
        "wide.npy": (np.asfortranarray(np.array(TABLE, ">U9")), TABLE),
        "bytes.npy": (np.char.encode(TABLE, "utf-8"), TABLE),
        "proto.pb": (numpy_helper.from_array(np.array(TABLE, object)).SerializeToString(), TABLE),
        "excel.csv": (f"{CSV}\r\n".encode("utf-8-sig"), TABLE),
        "utf16.tsv": (CSV.replace('",', '"\t').replace("\n,", "\n\t").encode("utf-16"), TABLE),
        "nested.json": (json.dumps(TABLE).encode(), TABLE),
        "unended.txt": ('a,b\r\n\r\n"é'.encode(), lines),
        "ended": ('a,b\n\n"é\n'.encode(), lines),
    }
    inputs = ", ".join(f"string[?, ?] x{i}" for i in range(len(files)))
    model = saved(tmp_path, parse(f"files ({inputs}) => ({inputs}) {{}}"))
    flags = [
        word
        for i, (name, (contents, _)) in enumerate(files.items())
        for word in ("-i", f"x{i}={write(tmp_path / name, contents)}")
    ]
    dnnc("run", model, *flags, "--save", tmp_path)
    dnnc("run", model, *flags, "--save", tmp_path, "--save-format", "pb")
    for i, (_, expected) in enumerate(files.values()):
        assert np.load(tmp_path / f"output_{i}.npy").tolist() == expected
        tensor = onnx.load_tensor(tmp_path / f"output_{i}.pb")
        assert numpy_helper.to_array(tensor).tolist() == expected


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("x.npy", np.array([["a"]], object), "astype(str)"),
        ("x.npy", np.array(["a"]), "must be string[rows, columns], but is string[1]"),
        ("x.csv", b"a,b\nc\n", "row 2 has 1 column"),
        ("x.csv", b'a\n"a\n', "row 2, a quote is not closed"),
        ("x.txt", b"a\0b", "not text"),
        ("x.txt", b"\xff\xfe\0\xdc", "UTF-16"),
        ("x.json", b'[["a"], [1]]', "only strings"),
        ("x.md", b"# Some words\n", ".txt, .csv"),
    ],
)
def test_bad_files(tmp_path, name, contents, cause):
    flags = ["-i", f"x={write(tmp_path / name, contents)}"]
    assert cause in dnnc("run", saved(tmp_path, ECHO), *flags, status=1).stderr


def test_a_list_is_not_folded_into_rows(tmp_path):
    model = saved(tmp_path, parse("pairs (string[n, 2] x) => (string[n, 2] y) { y = Identity(x) }"))
    flags = ["-i", "x=" + str(write(tmp_path / "x.csv", b"a;b\nc;d\n"))]
    assert "must be string[n, 2], but is string[2]" in dnnc("run", model, *flags, status=1).stderr


def test_what_the_commands_print(tmp_path):
    model = saved(tmp_path, ECHO)
    flags = ["-i", "x=" + str(write(tmp_path / "x.txt", b'caf\xc3\xa9\n\x1b"\xff\n'))]
    assert dnnc("run", model, *flags).stdout == 'y: string[2, 1]\n  "café" "\\x1b\\"\\xff"\n'
    assert "not UTF-8" in dnnc("run", model, *flags, "--save", tmp_path, status=1).stderr
    assert ": ok y: exact" in dnnc("verify", model, "--dim", "x:bytes=50").stdout

    data = tmp_path / "test_data_set_0"
    data.mkdir()
    for name, text in ("input", "ab"), ("output", "abc"):
        onnx.save_tensor(numpy_helper.from_array(np.array([[text]], object)), data / f"{name}_0.pb")
    assert 'it is "ab", but should be "abc"' in dnnc("verify", tmp_path, status=1).stderr
