"""What `dnnc inspect` says, and what its page shows in a browser."""

import json
import re
from html.parser import HTMLParser
from itertools import combinations

import pytest
from networks import CASES, DIGITS
from onnx import TensorProto, helper
from support import dnnc, make_model, normal, run, saved
from text_models import parse

HOSTILE = (
    '</script></pre></noscript><img src=x onerror="document.body.remove()"><!-- @SCRIPT@ &lt;'
    " é \\ \x1b[2J"
)


def inspect(path, *flags, status=0):
    return json.loads(dnnc("inspect", path, "--json", *flags, status=status).stdout)


def kernels(kernel_set):
    return [step for step in kernel_set["steps"] if step["kind"] == "kernel"]


@pytest.fixture
def layers(tmp_path):
    text = """m (float[N, 3, 10, 10] image) => (float[N, 7] scores) {
        a = Conv(image, w) b = Relu(a) c = Flatten(b) d = MatMul(c, v) scores = Relu(d)
    }"""
    return saved(tmp_path, parse(text, weights={"w": normal(4, 3, 3, 3), "v": normal(256, 7)}))


def test_the_report_counts_what_the_model_holds(layers):
    report = inspect(layers, "--dim", "N=2..5")
    assert report["inputs"] == [{"name": "image", "type": "float32", "shape": ["N", 3, 10, 10]}]
    assert report["outputs"] == [{"name": "scores", "type": "float32", "shape": ["N", 7]}]
    assert report["dimensions"] == [{"name": "N", "min": 2, "max": 5, "assumed": 2}]
    assert (report["parameters"], report["parameter_bytes"]) == (1900, 7600)
    convolution, product = 2 * 256 * 27, 2 * 256 * 7
    assert {it["name"]: (it["count"], it["flops"]) for it in report["operators"]} == {
        "Conv": (1, 2 * convolution),
        "Relu": (2, 2 * (256 + 7)),
        "Flatten": (1, 0),
        "MatMul": (1, 2 * product),
    }
    assert report["multiply_adds"] == convolution + product
    assert report["flops"] == sum(it["flops"] for it in report["operators"])
    assert (report["error"], report["unsupported"]) == (None, [])

    text = dnnc("inspect", layers, "--dim", "N=2..5").stdout
    for line in [r"image +float32\[N, 3, 10, 10\]", "N +2 to 5", r"Conv +1 +27\.6 kFLOP"]:
        assert re.search(line, text), text


def test_the_sizes_are_those_of_the_bundle(layers, tmp_path):
    flags = ["--dim", "N=1..5", "--weights", "file", "-O0"]
    report = inspect(layers, *flags)
    summary = dnnc(layers, *flags, "-o", tmp_path / "bundle").stdout
    (kernel_set,) = report["kernel_sets"]
    assert f"{kernel_set['kernels']} kernels" in summary
    assert f"{kernel_set['max_workspace_bytes'] / 1000:.1f} kB" in summary
    assert kernel_set["max_workspace_bytes"] == 5 * kernel_set["workspace_bytes"]
    header = (tmp_path / "bundle/model.weights").stat().st_size - report["weights_bytes"]
    assert 0 <= header <= 4096


def test_a_loop_counts_each_trip_and_an_if_its_costlier_branch(tmp_path):
    text = """m (float[8] x, bool c) => (float[8] y) {
        trips = Constant <value = int64 {5}> ()
        y = Loop(trips, , x) <body = body (int64 i, bool go, float[8] v) => (bool on, float[8] z) {
            on = Identity(go)
            z = If(c) <then_branch = a () => (float[8] p) { p = Exp(v) },
                       else_branch = b () => (float[8] q) { r = local.Twice(v) q = local.Twice(r) }>
        }>
    }
    <domain: "local", opset_import: ["" : 21]>
    Twice (x) => (y) { y = Add(x, x) }"""
    report = inspect(saved(tmp_path, parse(text)))
    assert (report["flops"], report["flops_depend_on_data"]) == (5 * 2 * 8, True)
    assert [it["count"] for it in report["operators"] if it["name"] == "Add"] == [2]
    kinds = [step["kind"] for step in report["kernel_sets"][0]["steps"]]
    assert [it for it in kinds if it not in ("kernel", "host")] == [
        "loop", "if", "else", "end", "end"
    ]  # fmt: skip


def test_a_model_that_does_not_compile_is_still_described(tmp_path):
    nodes = [
        helper.make_node("Relu", ["x"], ["a"]),
        helper.make_node("Magic", ["a", "w"], ["b"], "wand", domain="example"),
        helper.make_node("Magic", ["b", "w"], ["y"], domain="example"),
    ]
    shapes = {"x": ["batch", None]}
    model = make_model(
        nodes, {"x": normal(1, 2)}, ["y"], {"w": normal(5)}, 20, shapes, {"example": 1}
    )
    model.graph.input.append(helper.make_tensor_sequence_value_info("s", TensorProto.STRING, [3]))
    path = saved(tmp_path, model)
    report = inspect(path, status=1)
    assert report["unsupported"] == ["example.Magic"]
    assert report["inputs"] == [
        {"name": "x", "type": "float32", "shape": ["batch", None]},
        {"name": "s", "type": "sequence(string)", "shape": [3]},
    ]
    assert [it["name"] for it in report["dimensions"]] == ["batch", "x:1"]
    assert report["parameters"] == 5
    result = dnnc("inspect", path, status=1)
    assert re.search(r"Unsupported operators\n +example.Magic +2 .*'wand'", result.stdout)
    assert "unsupported operator" in result.stderr


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("detector_nms_dynamo", "opencl"),
        ("while_if_torchscript", "opencl"),
        ("gpt2_torchscript", "cpu"),
    ],
)
def test_the_memory_plan_is_the_one_that_a_run_could_use(name, target):
    report = inspect(CASES / "exports" / name / "model.onnx", "-t", target, "--no-validate")
    for kernel_set in report["kernel_sets"]:
        assert len(kernels(kernel_set)) == kernel_set["kernels"]
        for number, step in enumerate(kernel_set["steps"]):
            for tensor in (kernel_set["tensors"][it] for it in step["reads"] + step["writes"]):
                if tensor["place"] != "caller":
                    assert tensor["first_step"] <= number <= tensor["last_step"]
        placed = [it for it in kernel_set["tensors"] if it.get("bytes")]
        assert max(it["offset"] + it["bytes"] for it in placed) <= kernel_set["workspace_bytes"]
        for a, b in combinations(sorted(placed, key=lambda it: it["offset"]), 2):
            if a["offset"] + a["bytes"] > b["offset"]:
                assert a["last_step"] < b["first_step"] or b["last_step"] < a["first_step"]


def test_state_is_marked_and_counted(tmp_path):
    text = "m (float[64] x, float[64] sum) => (float[64] next) { next = Add(x, sum) }"
    report = inspect(saved(tmp_path, parse(text)), "--state", "sum=next")
    assert [it.get("state") for it in report["inputs"] + report["outputs"]] == [None, True, True]
    assert report["kernel_sets"][0]["state_bytes"] == 2 * 64 * 4


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_a_profile_gives_its_times_to_the_kernels_that_ran(target, tmp_path):
    model, path = DIGITS / "model.onnx", tmp_path / "profile.json"
    path.write_text(dnnc("bench", model, "-t", target, "--runs", 3, "--profile", "--json").stdout)
    times = {it["kernel"]: it["ms"] for it in json.loads(path.read_text())["profile"]}
    report = inspect(model, "-t", target, "--profile", path)
    (timed,) = [it for it in report["kernel_sets"] if "ms" in it]
    assert all(step["ms"] == times[step["name"]] for step in kernels(timed))
    assert timed["ms"] == pytest.approx(sum(times.values()))
    refusal = dnnc("inspect", model, "-t", target, "-O0", "--profile", path, status=1)
    assert "another build" in refusal.stderr


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("", "not JSON"),
        ('{"profile": []} and more', "not JSON"),
        ("[" * 5000, "not JSON"),
        ('{"median_ms": 1}', "no profile"),
        ('{"profile": []}', "no times"),
        ('{"profile": [{"kernel": 3}]}', "lacks its kernel or its time"),
    ],
    ids=range(6),
)
def test_a_bad_profile_is_refused_and_no_page_is_written(contents, message, layers, tmp_path):
    (tmp_path / "p.json").write_text(contents)
    flags = ["--profile", "p.json", "--html", "page.html"]
    assert message in dnnc("inspect", layers, *flags, cwd=tmp_path, status=1).stderr
    assert not (tmp_path / "page.html").exists()


def test_the_page_never_replaces_the_model(layers):
    assert "overwrite" in dnnc("inspect", layers, "--html", layers, status=2).stderr


class Rendered(HTMLParser):
    """The elements of a page once its script has run, and the text that it shows."""

    def __init__(self, page):
        super().__init__()
        self.elements, self.text, self.in_main = [], "", False
        browser = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--dump-dom"]
        browser += ["--disable-background-networking", f"--user-data-dir={page.parent}/browser"]
        self.feed(run(*browser, page.as_uri(), timeout=300).stdout)

    def handle_starttag(self, tag, attrs):
        self.in_main |= tag == "main"
        self.elements.append((tag, (dict(attrs).get("class") or "").split()))

    def handle_endtag(self, tag):
        self.in_main &= tag != "main"

    def handle_data(self, data):
        self.text += f"{data}\n" if self.in_main else ""

    def count(self, style):
        return sum(style in styles for _, styles in self.elements)


def hostile_model(folder, operator):
    nodes = [
        helper.make_node("MatMul", [HOSTILE, "w"], ["a"], f"node {HOSTILE} BYTES"),
        helper.make_node(operator, ["a"], ["__proto__"]),
    ]
    inputs, shapes = {HOSTILE: normal(2, 4)}, {HOSTILE: [f"dim {HOSTILE}", 4]}
    model = make_model(nodes, inputs, ["__proto__"], {"w": normal(4, 4)}, shapes=shapes)
    path = folder / "<img>.onnx"
    path.write_bytes(model.SerializeToString().replace(b"BYTES", b"\xff\xc0\xaf\xe2("))
    return path


@pytest.mark.full
def test_a_browser_draws_the_page_and_hostile_names_stay_text(tmp_path):
    path, page = hostile_model(tmp_path, "Softmax"), tmp_path / "page.html"
    (kernel_set,) = inspect(path, "-O0")["kernel_sets"]
    names = [step["name"] for step in kernels(kernel_set)]
    profile = [{"kernel": name, "ms": 0.25 if "matmul" in name else 0} for name in names]
    (tmp_path / "p.json").write_text(json.dumps({"device": HOSTILE, "profile": profile}))
    dnnc("inspect", path, "-O0", "--profile", tmp_path / "p.json", "--html", page)
    assert "\x1b" not in dnnc("inspect", path).stdout

    shown = Rendered(page)
    assert [tag for tag, _ in shown.elements if tag in ("img", "script")] == ["script", "script"]
    for text in [f"input {HOSTILE}", f"dim {HOSTILE}", "250 µs, 100.0%", *names]:
        assert text in shown.text
    assert f"MatMul 'node {HOSTILE} {4 * chr(0xFFFD)}('" in shown.text
    assert shown.count("row") == len(kernel_set["steps"]) + 2
    assert shown.count("buffer") == sum("offset" in it for it in kernel_set["tensors"]) > 0
    assert not re.search("undefined|NaN", shown.text)


@pytest.mark.full
def test_a_browser_shows_why_a_model_does_not_compile(tmp_path):
    page = tmp_path / "page.html"
    dnnc("inspect", hostile_model(tmp_path, HOSTILE), "--html", page, status=1)
    shown = Rendered(page)
    assert "does not compile" in shown.text
    assert f"{HOSTILE}\n× 1\nunsupported" in shown.text  # noqa: RUF001
    assert "img" not in [tag for tag, _ in shown.elements]
