"""The number of kernels, which on OpenCL is that of the launches."""

import re

import pytest
from support import dnnc, normal, saved
from text_models import parse


@pytest.mark.parametrize("flags", ["--isa avx512", "-t opencl"])
def test_a_strided_stem_gets_no_copy_for_each_place_of_its_tile(flags, tmp_path):
    text = """g (float[1,3,224,224] x) => (float[1,64,?,?] y) {
        stem = Conv <strides = [2, 2], pads = [3, 3, 3, 3]> (x, filters)
        y = MaxPool <kernel_shape = [3, 3], strides = [2, 2]> (stem)
    }"""
    model = saved(tmp_path, parse(text, weights={"filters": normal(64, 3, 7, 7)}))
    summary = dnnc(model, *flags.split(), "-o", tmp_path / "out").stdout
    assert int(re.search(r"became (\d+) kernel", summary)[1]) <= 6
