"""Each example builds and runs from a copy of its own folder, as its README says."""

import os
import platform
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from colour_model import COLOURS
from networks import DIGITS
from PIL import Image
from support import DNNC, ROOT, reference, run

EXAMPLES = ROOT / "examples"


def copy(name, tmp_path):
    return shutil.copytree(EXAMPLES / name, tmp_path / name, ignore=shutil.ignore_patterns("build"))


def make(folder, *words):
    given = {"DNNC": DNNC, "DIGITS": str(DIGITS / "model.onnx"), "CFLAGS": "-Wall -Wextra -Werror"}
    result = run("make", "-s", *words, cwd=folder, env=os.environ | given, input="", timeout=300)
    assert "warning" not in result.stderr
    return result.stdout


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("digits", "This is a 7, with probability 0.91."),
        ("two_models", "This 32 by 16 drawing is a 3, with probability 0.89."),
        ("opencl_queue", "The ring is a 0, says "),
    ],
)
def test_example(name, answer, tmp_path):
    assert answer in make(copy(name, tmp_path), "run")
    assert answer in (EXAMPLES / name / "README.md").read_text()


@pytest.mark.full
@pytest.mark.parametrize(
    "chip", [[], ["CPU=-mcpu=cortex-m0", "BOARD=microbit"]], ids=["cortex-m4", "cortex-m0"]
)
def test_microcontroller(chip, tmp_path):
    folder = copy("microcontroller", tmp_path)
    assert "This is a 7, with probability 91%.\n" in make(folder, "run", *chip)
    sizes = dict(re.findall(r"^\.(\S+) +(\d+)", make(folder, "size"), re.MULTILINE))
    assert int(sizes["weights"]) >= 4 * 3_800
    if not chip:
        assert sum(int(sizes[name]) for name in ("text", "rodata", "data")) <= 16_000


@pytest.mark.full
def test_fine_tuning_on_the_microcontroller(tmp_path):
    shown = make(copy("microcontroller", tmp_path), "fine-tune")
    before, after = map(int, re.findall(r"(\d+) of 100 pictures", shown))
    assert before < 70 and after >= 95


def test_digits_from_random_weights(tmp_path):
    folder = copy("train_digits", tmp_path)
    make(folder, "run", f"PYTHON={sys.executable}")
    images, labels = (np.load(folder / f"build/{name}.npy") for name in ("images", "labels"))
    assert len(labels) == 1797
    for name, least, most in (("untrained", 0, 0.3), ("trained", 0.97, 1)):
        chances = reference(onnx.load(folder / f"build/{name}.onnx"), {"image": images[-359:]})[0]
        assert least <= np.mean(chances.argmax(axis=1) == labels[-359:]) <= most


def test_the_committed_second_model_is_its_scripts(tmp_path):
    run(sys.executable, EXAMPLES / "two_models/make_shrink.py", cwd=tmp_path)
    assert onnx.load(tmp_path / "shrink.onnx") == onnx.load(EXAMPLES / "two_models/shrink.onnx")


def test_jpeg(tmp_path):
    folder = copy("jpeg", tmp_path)
    onnx.save(COLOURS, folder / "colours.onnx")
    names = [f"{half} {colour}" for half in ("top", "bottom") for colour in "RGB"]
    (folder / "names.txt").write_text("\n".join(names))
    # Only the middle is looked at, so the green sides must not show.
    photo = Image.new("RGB", (901, 500), (0, 255, 0))
    photo.paste((204, 0, 51), (200, 0, 701, 250))
    photo.paste((102, 0, 153), (200, 250, 701, 500))
    photo.save(folder / "a photo.jpg", quality=98, subsampling=0)
    report = make(folder, "run", "MODEL=colours.onnx", "CLASSES=names.txt", "PHOTO=a photo.jpg")
    found = [(name, round(float(share))) for share, name in re.findall(r"(\S+)%  (.*)", report)]
    assert found[:4] == [("top R", 80), ("bottom B", 60), ("bottom R", 40), ("top B", 20)]
    assert found[4][1] == 0

    Image.new("L", (1, 1), 255).save(folder / "speck.jpg")
    files = ["names.txt", "missing.jpg", "speck.jpg"]
    result = run(
        "build/classify", "build/net/net.weights", "names.txt", *files, cwd=folder, status=1
    )
    assert "names.txt: Not a JPEG" in result.stderr
    assert "missing.jpg: No such file" in result.stderr
    assert result.stdout.startswith("speck.jpg\n 100.0%")


@pytest.mark.full
@pytest.mark.skipif(platform.machine() != "x86_64", reason="cross-compiles from x86-64")
def test_the_commands_of_the_targets_page(tmp_path):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/targets.md").read_text(), re.DOTALL)
    shutil.copy(DIGITS / "model.onnx", tmp_path)
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    path = {"PATH": f"{Path(DNNC).resolve().parent}:{os.environ['PATH']}"}
    shown = run("bash", "-ec", "".join(blocks), cwd=tmp_path, env=os.environ | path).stdout
    assert "output 0: [1, 10]" in shown
    assert shown.count("ok probabilities") == 2
