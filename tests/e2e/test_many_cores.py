"""How many tasks a plan has for many cores, and the command that estimates what they allow."""

import json
import sys

import pytest
from networks import Network
from support import DNNC, ROOT, dnnc, run


def write_layer(folder, rows, width):
    net = Network()
    net.output("MatMul", net.input(rows, width), net.weight(width, width))
    return net.write(folder)


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    return write_layer(tmp_path_factory.mktemp("layer"), 96, 256)


def only_kernel(case, *flags):
    report = json.loads(dnnc("inspect", case / "model.onnx", "--json", *flags).stdout)
    (step,) = report["kernel_sets"][0]["steps"]
    return step


def test_a_launch_with_much_work_has_many_tasks_by_default(tmp_path):
    assert only_kernel(write_layer(tmp_path, 512, 1024), "--isa", "avx2")["tasks"] >= 32


def test_a_smaller_one_has_as_many_as_the_flag_asks_for(case):
    assert only_kernel(case, "--isa", "avx2")["tasks"] < 32
    assert only_kernel(case, "--isa", "avx2", "--cores", 64)["tasks"] >= 48
    assert "--cores needs a whole number" in dnnc("run", case, "--cores", 0, status=2).stderr


def test_its_bits_do_not_depend_on_the_threads(case, tmp_path):
    dnnc("verify", case, "--cores", 64)
    saved = []
    for threads in 1, 7:
        folder = tmp_path / str(threads)
        dnnc("run", case / "model.onnx", "--cores", 64, "--threads", threads, "--save", folder)
        (output,) = folder.iterdir()
        saved.append(output.read_bytes())
    assert saved[0] == saved[1]


def test_the_bound_follows_from_the_tasks(case, tmp_path):
    command = ["cores", case / "model.onnx", "--dnnc", DNNC, "--out", tmp_path, "--worst", 1]
    assert "Estimated" in run(sys.executable, "-m", "bench", *command, cwd=ROOT).stdout
    (result,) = json.loads((tmp_path / "cores.json").read_text())["results"]
    step = only_kernel(case)
    bound = step["cycles"] / (step["cycles"] / step["tasks"] + 3000)
    assert result["bounds"]["default"]["64"] == pytest.approx(bound, abs=1e-3)
    assert result["bounds"]["--cores 64"]["64"] > 1.5 * bound
