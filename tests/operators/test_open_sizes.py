"""An open size must not cost a model the schedule that it has when pinned."""

import re

import pytest
from support import dnnc, model_source, normal
from text_models import int64, parse, verify


def tiled(folder):
    flags = ["--isa", "avx2", "-o", folder / "out", "--dump", "tile"]
    return dnnc(folder / "model.onnx", *flags).stdout.splitlines()


def test_a_mean_over_a_whole_sound_is_not_repeated_for_each_block(tmp_path):
    """Fused into the convolution after it, it would take quadratic time."""
    weights = {"a": normal(4, 1, 3), "b": normal(4, 4, 3), "scale": normal(4), "bias": normal(4)}
    text = """g (float[1,1,n] x) => (float[1,4,?] y) {
        first = Conv (x, a)
        normed = InstanceNormalization (first, scale, bias)
        y = Conv (normed, b)
    }"""
    verify(tmp_path, parse(text, weights=weights), {"x": normal(1, 1, 9)}, {"x": normal(1, 1, 900)})
    lines = tiled(tmp_path)
    last_kernel = max(i for i, line in enumerate(lines[:-1]) if re.match(r"t\d+: .*'y'", line))
    before = max(i for i in range(last_kernel) if not lines[i].startswith(" "))
    assert sum(" reduce " in line for line in lines) == 2
    assert not any(" reduce " in line for line in lines[before + 1 : last_kernel])


def test_frames_of_a_sound_are_multiplied_several_at_a_time(tmp_path):
    weights = {"a": normal(32, 1, 400), "b": normal(32, 32, 2)}
    text = """g (float[1,1,n] x) => (float[1,32,?] y) {
        frames = Conv <strides = [320]> (x, a)
        y = Conv (frames, b)
    }"""
    verify(tmp_path, parse(text, weights=weights), {"x": normal(1, 1, 4000)})
    tiles = dnnc(tmp_path / "model.onnx", "-o", tmp_path / "out", "--dump", "tuning").stdout
    frames = [int(count) for count in re.findall(r" tile float32 1x32x~(\d+) ", tiles)]
    assert len(frames) == 2
    assert min(frames) >= 32


def test_deeply_nested_sizes_do_not_make_a_window_look_costly(tmp_path):
    def sums_in_depthwise_kernel(pools):
        steps = [f"p{i + 1} = MaxPool <kernel_shape = [1, 2]> (p{i})" for i in range(pools)]
        text = f"""g (float[1,8,h,w] p0) => (float[1,8,?,?] y) {{ {" ".join(steps)}
            y = Conv <group = 8, pads = [1, 1, 1, 1]> (p{pools}, filters) }}"""
        model = parse(text, weights={"filters": normal(8, 1, 3, 3)})
        verify(tmp_path, model, {"p0": normal(1, 8, 3, 30)})
        dnnc(tmp_path / "model.onnx", "--isa", "avx2", "-o", tmp_path / "out")
        return model_source(tmp_path / "out").count("v_fma(")

    assert sums_in_depthwise_kernel(12) == sums_in_depthwise_kernel(0) > 9


BROADCAST_BACK = {
    "softmax": "y = Softmax <axis = 0> (x)",
    "centred": "mean = ReduceMean (x, first) y = Sub (x, mean)",
    "scaled": "most = ReduceMax (x) y = Div (x, most)",
}


@pytest.mark.parametrize("bounds", [[], ["--dim", "n=1..50000"]], ids=" ".join)
@pytest.mark.parametrize("name", BROADCAST_BACK)
def test_no_task_repeats_a_reduction_over_the_open_axis(tmp_path, name, bounds):
    text = f"g (float[n,3] x) => (float[n,3] y) {{ {BROADCAST_BACK[name]} }}"
    verify(tmp_path, parse(text, weights={"first": int64([0])}), {"x": normal(1000, 3)})
    for target in ("cpu", "opencl"):
        flags = ["-t", target, "-o", tmp_path / target, "--dump", "tile", *bounds]
        lines = dnnc(tmp_path / "model.onnx", *flags).stdout.splitlines()
        assert any(" reduce " in line for line in lines)
        holds_reduction = False
        for line in lines:
            if line.startswith(" "):
                holds_reduction = holds_reduction or " reduce " in line
                continue
            is_cut = re.search(r": float32\[n, 3\].* in blocks of \[\d", line)
            assert not (holds_reduction and is_cut), line
            holds_reduction = False
