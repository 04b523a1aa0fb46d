"""An installed dnnc, moved elsewhere, inside CMake and Meson projects."""

import os
import platform
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from networks import DIGITS
from support import DNNC, dnnc, run
from text_models import parse

FAMILY = "arm" if platform.machine() == "aarch64" else "x86"
MODEL = DIGITS / "model.onnx"

PROJECT = {
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.20)
        project(app CXX)
        find_package(dnnc REQUIRED)
        dnnc_add_model(host MODEL models/scale.onnx TUNING scale.tuning
                       OPTIONS --dim n=2 --isa FAMILY)
        dnnc_add_model(device MODEL models/scale.onnx TARGET opencl WEIGHTS file OPTIONS --dim n=2)
        add_executable(app app.cpp)
        target_link_libraries(app host device)
    """,
    "meson.build": """
        project('app', 'cpp')
        scale = {'model': files('models/scale.onnx'), 'options': ['--dim', 'n=2']}
        host = scale + {'tuning': files('scale.tuning'), 'options': ['--dim=n=2', '--isa=FAMILY']}
        dnnc_models = {'host': host, 'device': scale + {'target': 'opencl', 'weights': 'file'}}
        subdir('dnnc')
        executable('app', 'app.cpp',
          dependencies: [dnnc_dependencies['host'], dnnc_dependencies['device']])
    """,
    "scale.tuning": '{"format": "dnnc-tuning", "version": 1, "entries": []}',
    "app.cpp": """
        #include "device.h"
        #include "host.h"
        #include <cstdio>
        int main() {
            const float x[2] = {1, 10};
            float y[4];
            host_context *host;
            device_context *device;
            device_options options = DEVICE_OPTIONS_INIT;
            options.weights_path = DEVICE_WEIGHTS_PATH;
            if (host_create(&host, NULL) || device_create(&device, &options) ||
                host_run(host, x, y) || device_run(device, x, y + 2))
                return 1;
            std::printf("%g %g %g %g", y[0], y[1], y[2], y[3]);
            host_destroy(host);
            device_destroy(device);
        }
    """,
}


def save_model(path, operator, location):
    text = f"g (float[n] x) => (float[2] y) {{ y = {operator}(x, w) }}"
    model = parse(text, weights={"w": np.float32([2, 3])})
    (path.parent / location).unlink(missing_ok=True)  # or else onnx appends to it
    onnx.save(model, path, save_as_external_data=True, location=location, size_threshold=0)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    stage = tmp_path_factory.mktemp("stage")
    run("meson", "install", "--no-rebuild", "-C", Path(DNNC).parent, "--destdir", stage)
    (program,) = stage.glob("**/bin/dnnc")
    return Path(shutil.move(program.parent.parent, tmp_path_factory.mktemp("moved") / "prefix"))


def test_what_is_installed(prefix):
    installed = {
        "man": "man/man1/dnnc.1",
        "bash": "bash-completion/completions/dnnc",
        "zsh": "zsh/site-functions/_dnnc",
        "fish": "fish/vendor_completions.d/dnnc.fish",
        "cmake": "cmake/dnnc/dnnc-config.cmake",
        "meson": "dnnc/meson/meson.build",
    }
    for kind, path in installed.items():
        assert (prefix / "share" / path).read_text() == run(
            prefix / "bin/dnnc", "print", kind
        ).stdout


@pytest.mark.parametrize(
    ("configure", "tool"),
    [
        ("cmake -B build", "make"),
        ("cmake -B build -G Ninja", "ninja"),
        ("meson setup build", "ninja"),
    ],
)
def test_a_project_follows_its_model(configure, tool, prefix, tmp_path):
    project = tmp_path / "my project"
    (project / "models").mkdir(parents=True)
    for name, text in PROJECT.items():
        (project / name).write_text(text.replace("FAMILY", FAMILY))
    shutil.copytree(prefix / "share/dnnc/meson", project / "dnnc")
    model = project / "models/scale.onnx"
    save_model(model, "Mul", "first data")
    environment = os.environ | {"PATH": f"{prefix}/bin:{os.environ['PATH']}"}
    run(*configure.split(), cwd=project, env=environment | {"CFLAGS": "-ffast-math"})

    def build_and_run():
        log = run(tool, "-C", project / "build").stdout
        return log.count("workspace:"), run(project / "build/app").stdout

    assert build_and_run() == (2, "2 30 2 30")
    assert build_and_run() == (0, "2 30 2 30")
    (project / "scale.tuning").touch()
    assert build_and_run() == (1, "2 30 2 30")
    (project / "models/first data").write_bytes(np.float32([4, 5]).tobytes())
    assert build_and_run() == (2, "4 50 4 50")
    (project / "models/first data").unlink()
    save_model(model, "Add", "second data")
    assert build_and_run()[1] == "3 13 3 13"


@pytest.mark.parametrize(
    "configure", ["cmake -B build -DCMAKE_EXPORT_COMPILE_COMMANDS=ON", "meson setup build"]
)
def test_a_model_for_a_cortex_m_is_built_as_freestanding(configure, prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(app C)\nfind_package(dnnc REQUIRED)\n"
        "dnnc_add_model(net MODEL model.onnx OPTIONS --isa cortex-m)\n"
    )
    (tmp_path / "meson.build").write_text(
        "project('app', 'c')\n"
        "dnnc_models = {'net': {'model': files('model.onnx'), 'options': ['--isa', 'cortex-m']}}\n"
        "subdir('dnnc')\n"
    )
    shutil.copy(MODEL, tmp_path)
    shutil.copytree(prefix / "share/dnnc/meson", tmp_path / "dnnc")
    path = {"PATH": f"{prefix}/bin:{os.environ['PATH']}"}
    run(*configure.split(), cwd=tmp_path, env=os.environ | path)
    commands = (tmp_path / "build/compile_commands.json").read_text()
    assert "-ffreestanding" in commands and "-fPIC" not in commands


def test_a_depfile_keeps_a_models_text_from_make(tmp_path):
    name = "a;touch injected #$(shell touch injected):|`touch injected`\ntouch injected"
    save_model(tmp_path / "m.onnx", "Mul", name)
    dnnc("m.onnx", "--dim", "n=2", "-o", "out", "--depfile", "deps/m.d", cwd=tmp_path)
    (tmp_path / "Makefile").write_text("out/m.h:\n\t@echo stale\ninclude deps/m.d\n")
    assert run("make", "-s", cwd=tmp_path).stdout == ""
    os.utime(tmp_path / name, (0, (tmp_path / "out/m.h").stat().st_mtime + 1))
    assert run("make", "-s", cwd=tmp_path).stdout == "stale\n"
    assert not (tmp_path / "injected").exists()


@pytest.mark.parametrize("flags", ["--weights=file", "-t opencl --weights=file", "--freestanding"])
def test_an_amalgamation_has_no_warnings(flags, tmp_path):
    dnnc(MODEL, *flags.split(), "--amalgamate", "-o", tmp_path)
    weights = {"model.weights"} if "file" in flags else set()
    assert set(os.listdir(tmp_path)) == {"model.c", "model.h", "model_runtime.c", *weights}
    strict = ["-std=c11", "-Wall", "-Wextra", "-Werror", "-fsyntax-only"]
    run("cc", *strict, "model.c", "model_runtime.c", cwd=tmp_path)


def test_an_amalgamation_replaces_only_its_own_files(tmp_path):
    (tmp_path / "model.h").write_text("mine")
    assert "model.h" in dnnc(MODEL, "--amalgamate", "-o", tmp_path, status=1).stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"model.h": "mine"}


def test_a_depfile_does_not_replace_the_model(tmp_path):
    shutil.copy(MODEL, tmp_path)
    dnnc("model.onnx", "--depfile", "./model.onnx", cwd=tmp_path, status=2)
    assert os.listdir(tmp_path) == ["model.onnx"]
    assert (tmp_path / "model.onnx").read_bytes() == MODEL.read_bytes()
