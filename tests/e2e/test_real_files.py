"""Files as people really have them: the wrong kind, in odd places, or laid out another way."""

import gzip
import io
import json
import os
import pickle
import struct
import zipfile

import numpy as np
import onnx
import pytest
from networks import DIGITS
from onnx import helper
from support import dnnc, make_model, normal, run

pytestmark = pytest.mark.quick

MODEL = DIGITS / "model.onnx"
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 99\n"
PAGE = b"\xef\xbb\xbf\r\n  <!DOCTYPE html>\n<html><head><title>404</title></head></html>"


def archive(member):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as members:
        members.writestr(member, b"contents")
    return file.getvalue()


def safetensors():
    header = json.dumps({"w": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}}).encode()
    return struct.pack("<Q", len(header)) + header + bytes(4)


NOT_MODELS = {
    "git lfs pull": POINTER,
    "HTML web page": PAGE,
    "web page": b"<HTML><BODY>Sign in</BODY></HTML>",
    "begins 'Entry not found'": b"Entry not found\n",
    """begins '{"error":""": b'{"error":"Invalid username or password."}',
    "torch.onnx.export": archive("resnet18/data.pkl"),
    "ZIP archive": archive("config.json"),
    "pickle": pickle.dumps({"w": 1}, protocol=4),
    "safetensors": safetensors(),
    "TFLite": b"\x1c\0\0\0TFL3" + bytes(40),
    "ONNX Runtime's own format": b"\x14\0\0\0ORTM" + bytes(40),
    "gzip": gzip.compress(MODEL.read_bytes()),
    "NumPy array": (DIGITS / "sample.npy").read_bytes(),
}


def refusal(model, tmp_path):
    message = dnnc(model, "-o", tmp_path / "bundle", status=1).stderr
    assert not (tmp_path / "bundle").exists()
    return message


@pytest.mark.parametrize("kind", NOT_MODELS)
def test_another_kind_of_file_is_named(kind, tmp_path):
    (tmp_path / "m.onnx").write_bytes(NOT_MODELS[kind])
    assert kind in refusal(tmp_path / "m.onnx", tmp_path).partition("not an ONNX model but")[2]


WEIGHTS = normal(5)


def write_model(path, location):
    add = helper.make_node("Add", ["x", "w"], ["y"])
    model = make_model([add], {"x": WEIGHTS}, ["y"], {"w": WEIGHTS})
    model.graph.initializer[0].ClearField("raw_data")
    model.graph.initializer[0].data_location = onnx.TensorProto.EXTERNAL
    model.graph.initializer[0].external_data.add(key="location", value=str(location))
    return write(path, model.SerializeToString())


def write(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents)
    return path


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(os.path.relpath(target, path.parent))
    return path


def embeds_the_weights(model, tmp_path):
    dnnc(model, "--name", "m", "--weights", "file", "-o", tmp_path / "bundle")
    return WEIGHTS.tobytes() in (tmp_path / "bundle/m.weights").read_bytes()


@pytest.mark.parametrize(
    ("contents", "cause"),
    [(None, "is missing"), (POINTER, "Git LFS"), (PAGE, "web page"), (b"\0", "truncated")],
    ids=["missing", "lfs", "page", "cut"],
)
def test_external_data_that_was_not_downloaded(contents, cause, tmp_path):
    if contents:
        write(tmp_path / "m.data", contents)
    message = refusal(write_model(tmp_path / "m.onnx", "m.data"), tmp_path)
    assert cause in message.partition("m.data'")[2]


@pytest.mark.parametrize(
    "location", ["../model2/w", "sub/../../model2/w", "{}/model2/w", "file-link", "folder-link/w"]
)
def test_external_data_stays_in_the_folder(location, tmp_path):
    outside = write(tmp_path / "model2/w", WEIGHTS.tobytes())
    link(tmp_path / "model/file-link", outside)
    link(tmp_path / "model/folder-link", outside.parent)
    (tmp_path / "model/sub").mkdir()
    model = write_model(tmp_path / "model/m.onnx", location.format(tmp_path))
    assert "outside the model's folder" in refusal(model, tmp_path)


def test_external_data_in_a_subfolder_of_a_linked_folder(tmp_path):
    write(tmp_path / "disk/parts/w..bin", WEIGHTS.tobytes())
    write_model(tmp_path / "disk/m.onnx", "./parts/w..bin")
    assert embeds_the_weights(link(tmp_path / "models", tmp_path / "disk") / "m.onnx", tmp_path)


@pytest.mark.parametrize("shares_blobs", [False, True])
def test_a_hugging_face_cache(shares_blobs, tmp_path):
    repository = tmp_path / "hub/models--acme--net"
    snapshot = repository / "snapshots/0123abcd/onnx"
    link(snapshot / "model.onnx", write_model(repository / "blobs/aa", "model.onnx_data"))
    link(snapshot / "model.onnx_data", repository / "blobs/bb")
    if shares_blobs:
        link(repository / "blobs/bb", write(tmp_path / "hub/blobs/cc/ccdd", WEIGHTS.tobytes()))
    else:
        write(repository / "blobs/bb", WEIGHTS.tobytes())
    assert embeds_the_weights(snapshot / "model.onnx", tmp_path)


def test_paths_with_spaces_quotes_and_accents(tmp_path):
    folder = tmp_path / """Zoë's "modèles" $(exit) %s; 名前=1"""
    write(folder / "poids d'été", WEIGHTS.tobytes())
    model = write_model(folder / """l'été "2".onnx""", "poids d'été")
    np.save(folder / "entrée.npy", WEIGHTS)
    flags = ["-i", f"x={folder}/entrée.npy", "--save", folder / "résultats"]
    dnnc("run", model, *flags, env=os.environ | {"TMPDIR": str(folder)})
    np.testing.assert_array_equal(np.load(folder / "résultats/output_0.npy"), 2 * WEIGHTS)
    dnnc(model, "-o", folder / "le paquet")
    run("make", "-C", folder / "le paquet", "CFLAGS=-O0")


def test_every_layout_of_npy_gives_the_same_values(tmp_path):
    values = np.arange(24).reshape(2, 3, 4)
    arrays = {
        f"{kind}{order}{endian == '>'}": np.asarray(values * 64, endian + kind, order)
        for kind in ("f2", "f4", "f8", "i2", "u4", "i8")
        for order in "CF"
        for endian in "<>"
    }
    arrays["flags"] = values.astype(np.uint8).view(bool)  # whose bytes are not only 0 and 1
    flags = []
    for position, (name, array) in enumerate(arrays.items()):
        with (tmp_path / name).open("wb") as file:
            np.lib.format.write_array(file, array, version=(1 + position % 3, 0))
        flags += ["-i", f"{name}={tmp_path / name}"]
    declared = {name: array.astype(array.dtype.name) for name, array in arrays.items()}
    casts = [helper.make_node("Cast", [name], [f"{name}'"], to=1) for name in arrays]
    stack = helper.make_node("Concat", [cast.output[0] for cast in casts], ["y"], axis=0)
    onnx.save(make_model([*casts, stack], declared, ["y"]), tmp_path / "m.onnx")
    dnnc("run", tmp_path / "m.onnx", "-O0", *flags, "--save", tmp_path)
    expected = np.concatenate([values * 64] * (len(arrays) - 1) + [values != 0])
    np.testing.assert_array_equal(np.load(tmp_path / "output_0.npy"), expected)


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


NOT_INPUTS = {
    "must be float32[1, 1, 8, 8], but is float64[1, 1, 8, 8]": npy(np.zeros((1, 1, 8, 8))),
    "must be float32[1, 1, 8, 8], but is float32[1, 8, 8, 1]": npy(normal(1, 8, 8, 1)),
    "needs 256 bytes of data, but has 255": npy(normal(1, 1, 8, 8))[:-1],
    "'|O', is not a plain number": npy(np.array([None])),
    "such as .npz": archive("image.npy"),
    "an image": b"\x89PNG\r\n\x1a\n" + bytes(20),
    "Git LFS": POINTER,
    "text file that begins '0.5,1.5'": b"0.5,1.5\r\n2,3\r\n",
    "empty": b"",
}


@pytest.mark.parametrize("cause", NOT_INPUTS)
def test_an_input_that_does_not_fit(cause, tmp_path):
    file = write(tmp_path / "input.npy", NOT_INPUTS[cause])
    message = dnnc("run", MODEL, "--no-validate", "-i", f"image={file}", status=1).stderr
    assert cause in message.partition("input.npy: ")[2]
