"""A session that is built ahead loads from its folder alone."""

import json
import os
import shutil

import numpy as np
import pytest
from onnx import helper
from text_models import parse

import dnnc

X = np.float32([1, 2])


@pytest.fixture(scope="module")
def session():
    text = """g (float[n] x, float[2] gain, float[2] bias) => (float[n] y) {
        scaled = Mul(x, gain) y = Add(scaled, bias)
    }"""
    model = parse(text, weights={"gain": np.float32([2, 3]), "bias": np.float32([0, 1])})
    helper.set_model_props(model, {"names": "a\0é"})
    built = dnnc.InferenceSession(model)
    built.run(None, {"x": X, "gain": X})
    return built


@pytest.fixture
def folder(session, tmp_path, monkeypatch):
    session.save(tmp_path / "first")
    monkeypatch.setenv("DNNC", "absent")
    monkeypatch.setenv("PATH", "")
    return shutil.move(tmp_path / "first", tmp_path / "shipped")


def test_it_needs_neither_the_model_nor_a_compiler(folder, session, tmp_path):
    dnnc.InferenceSession(folder).save(folder)
    loaded = dnnc.InferenceSession(folder, threads=1)
    assert loaded.run(None, {"x": X})[0].tolist() == [2, 7]
    assert loaded.run(None, {"x": X, "gain": X})[0].tolist() == [1, 5]
    assert (loaded.get_inputs(), loaded.get_outputs()) == (
        session.get_inputs(),
        session.get_outputs(),
    )
    assert [it.name for it in loaded.get_overridable_initializers()] == ["gain", "bias"]
    assert loaded.get_modelmeta().custom_metadata_map == {"names": "a\0é"}
    with pytest.raises(dnnc.CompileError, match="no build for --feed=bias"):
        loaded.run(None, {"x": X, "bias": X})
    for options in {"dims": {"n": 2}}, {"flags": ["-O0"]}, {"target": "opencl"}:
        with pytest.raises(dnnc.InvalidArgument, match="saved session"):
            dnnc.InferenceSession(folder, **options)
    assert os.listdir(tmp_path) == ["shipped"]


def flip_last_byte(path):
    contents = path.read_bytes()
    path.write_bytes(contents[:-1] + bytes([contents[-1] ^ 1]))


def changing(**fields):
    return lambda path: path.write_text(json.dumps(json.loads(path.read_text()) | fields))


@pytest.mark.parametrize(
    ("pattern", "damage", "cause"),
    [
        ("*/lib*", flip_last_byte, "library .* missing or damaged"),
        ("*/*.weights", flip_last_byte, "weights"),
        ("session.json", os.unlink, "not a saved session"),
        ("session.json", flip_last_byte, "it is damaged"),
        ("session.json", changing(format=2), "saved in format 2"),
        ("session.json", changing(platform="Plan 9 on mips"), "is for Plan 9 on mips"),
    ],
)
def test_damage_is_named(folder, pattern, damage, cause):
    for path in folder.glob(pattern):
        damage(path)
    with pytest.raises(dnnc.Error, match=cause):
        dnnc.InferenceSession(folder)


def test_saving_replaces_nothing_else(session, tmp_path):
    session.save(tmp_path)
    (tmp_path / "notes").write_text("mine")
    for place in tmp_path, tmp_path / "notes":
        with pytest.raises(dnnc.InvalidArgument, match="not just a saved session"):
            session.save(place)
    with pytest.raises(dnnc.Error, match="cannot write"):
        session.save(tmp_path / "notes" / "inside")
    assert (tmp_path / "notes").read_text() == "mine"
