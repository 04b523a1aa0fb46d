"""`python -m bench occupancy`: its traces of kernels whose work is known, and its verdict."""

import json
import sys

import pytest
from onnx import helper
from support import DNNC, ROOT, make_model, normal, run, saved

from bench.occupancy.estimate import Device, estimate_launch
from bench.occupancy.work_item import Program, WorkItem

SOURCE = """
static inline float twice(float x) { return x + x; }
__kernel void rows(__global char *memory, __global float *out, long width) {
    __global const float *in = (__global const float *)memory;
    float4 sum = (float4)(0.0f);
    for (int k = get_local_id(0) * 4; k < width; k += get_local_size(0) * 4)
        sum = fma(vload4(0, in + get_group_id(0) * width + k), sum, sum);
    for (int gap = 4; gap > 0; gap >>= 1)
        barrier(1);
    if (get_local_id(0) == 0)
        out[get_group_id(0)] = twice(sum.x);
}
__kernel void search(__global const int *next) {
    for (int at = 0; next[at] > 0;)
        at = next[at];
}
"""
DEVICE = Device(8, 64, 1e12, 1e11, 1e10, 4e-7, 1e-6)


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    source = tmp_path_factory.mktemp("source") / "kernels.cl"
    source.write_text(SOURCE)
    return Program(source, [])


def test_a_trace_counts_trips_operations_and_bytes(program):
    first, other = (WorkItem(program, 2, 8, 1, item).run("rows", [0, 0, 3200]) for item in (0, 7))
    assert (first.trips, first.load_trips, first.operations) == (103, 100, 801)
    assert dict(first.bytes) == {"memory": 1600, "out": 4} and "out" not in other.bytes
    assert max(other.offsets["memory"]) == 2 * 3200 * 4 and not first.is_decided_by_data
    assert WorkItem(program, 1, 1, 0, 0).run("search", [0]).is_decided_by_data


@pytest.mark.parametrize(
    ("groups", "size", "occupancy", "faults"),
    [
        (1, 1, 1 / 512, ["idle", "serial"]),
        (3, 256, 3 / 8, ["idle"]),
        (8, 32, 0.5, []),
        (20, 64, 1, []),
    ],
)
def test_a_launch_is_judged_by_its_lanes_and_its_longest_loop(
    program, groups, size, occupancy, faults
):
    launch = {"kernel": "rows", "groups": groups, "group_size": size, "arguments": [0, 0, 65536]}
    estimate = estimate_launch(program, launch, 1, DEVICE)
    estimate.share = 0.02
    assert (estimate.occupancy, estimate.faults) == (occupancy, faults)
    assert estimate.work_s == pytest.approx(groups * 65536 * 4 / 1e11, rel=0.01)
    assert estimate.floor_s >= 65536 / 4 / size * 1e-7


@pytest.mark.parametrize(("count", "status"), [(1 << 20, 0), (64, 1)])
def test_the_command_fails_if_the_device_is_left_idle(tmp_path, count, status):
    model = saved(
        tmp_path, make_model([helper.make_node("Neg", ["x"], ["y"])], {"x": normal(count)}, ["y"])
    )
    command = ["-m", "bench", "occupancy", model, "--dnnc", DNNC, "--out", tmp_path]
    assert "No GPU was measured" in run(sys.executable, *command, cwd=ROOT, status=status).stdout
    results = json.loads((tmp_path / "occupancy.json").read_text())["results"]
    assert [it["profile"] for it in results] == ["card", "laptop", "phone"]
    (launch,) = results[0]["launches"]
    assert launch["work_s"] == pytest.approx(8 * count / 3e12, rel=0.01)
