"""The OpenCL runtime on devices that no test machine has, as the logging driver plays them."""

import json
import os

import pytest
from networks import Network
from support import dnnc, run

from bench.occupancy.logged_run import PROFILES, Log, build_driver, environment

MIB = 1 << 20
ROW_BYTES = 4 * 16384  # Too long for local memory, so that Softmax keeps a row in scratch.
CPU = {"NAME": "processor", "TYPE": 2, "NATIVE_VECTOR_WIDTH_FLOAT": 8}
FPGA = {"NAME": "FPGA Emulation Device", "TYPE": 8}
OLD_GPU = {"NAME": "old", "VERSION": "OpenCL 1.1 Mesa", "OPENCL_C_VERSION": "OpenCL C 1.1"}


@pytest.fixture(scope="module")
def vendors(tmp_path_factory):
    return build_driver(tmp_path_factory.mktemp("driver"))


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    net = Network({"rows": 3}, {"rows": 2})
    net.output("Softmax", net.input("rows", ROW_BYTES // 4))
    net.output("MatMul", net.input(64, 48), net.weight(48, 48))
    folder = net.write(tmp_path_factory.mktemp("case"))
    dnnc(folder / "model.onnx", "-t", "opencl", "--name", "model", "-o", folder / "bundle")
    run("make", "model_bench", "CFLAGS=-O0", cwd=folder / "bundle")
    return folder / "bundle"


@pytest.fixture
def playing(vendors, tmp_path):
    """Each device is the card's profile, or that of its `base`, with some lines changed."""

    def variables(*devices):
        paths = [tmp_path / f"device{number}" for number in range(len(devices))]
        for path, changes in zip(paths, devices, strict=True):
            lines = "".join(f"{key} {value}\n" for key, value in changes.items())
            path.write_text(PROFILES[changes.get("base", "card")].read_text() + lines)
        return environment(vendors, paths, tmp_path / "log")

    return variables


@pytest.fixture
def bench(bundle, playing, tmp_path):
    """Returns the log of a run, or the message of one that is expected to fail."""

    def run_bench(*devices, flags=(), rows=3, status=0):
        command = [bundle / "model_bench", "--runs", 0, "--dim", f"rows={rows}", *flags]
        result = run(*command, status=status, env=playing(*devices))
        return result.stderr if status else Log.read(tmp_path / "log")

    return run_bench


def set_of(log):
    prefix = log.named("launch")[-1]["kernel"].partition("_")[0]
    return prefix if prefix in ("small", "direct", "cpu") else "gpu"


# ---- Devices


@pytest.mark.parametrize(
    ("devices", "chosen"),
    [
        ([FPGA, OLD_GPU, CPU], ["processor"]),
        ([FPGA, OLD_GPU], []),
        ([CPU, {"NAME": "shared", "HOST_UNIFIED_MEMORY": 1}, {"NAME": "own"}], ["own"]),
        (
            [{"NAME": "busy", "AVAILABLE": 0}, {"NAME": "shared", "HOST_UNIFIED_MEMORY": 1}],
            ["shared"],
        ),
    ],
)
def test_the_default_is_the_best_gpu_or_cpu_that_works(bundle, playing, devices, chosen):
    listed = run(bundle / "model_bench", "--devices", "--json", env=playing(*devices)).stdout
    assert [it["name"] for it in json.loads(listed)["devices"] if it["is_default"]] == chosen


def test_an_accelerator_runs_only_if_it_is_named(bench):
    assert "to try the accelerator 'FPGA Emulation Device'" in bench(OLD_GPU, FPGA, status=1)
    assert bench(OLD_GPU, FPGA, flags=["--device", "FPGA"]).named("launch")


@pytest.mark.parametrize(
    ("device", "complaint"),
    [
        (OLD_GPU, "'old' cannot be used: its driver is older than OpenCL 1.2"),
        ({"OPENCL_C_VERSION": "OpenCL C 1.1"}, "older than OpenCL 1.2"),
        ({"COMPILER_AVAILABLE": 0}, "has no compiler"),
        ({"ENDIAN_LITTLE": 0}, "big-endian"),
        ({"base": "phone", "EXTENSIONS": "cl_khr_fp16"}, "no 64-bit integers"),
        ({"base": "phone", "SINGLE_FP_CONFIG": 4}, "no infinities and NaNs"),
        ({"base": "phone", "SINGLE_FP_CONFIG": 10}, "do not round to the nearest"),
    ],
)
def test_a_device_that_cannot_be_used_says_why(bench, device, complaint):
    assert complaint in bench(device, status=1)
    assert complaint in bench(CPU, device, flags=["--device", "gpu"], status=1)


def test_the_embedded_profile_serves_if_it_has_enough(bench):
    log = bench({"base": "phone", "MAX_WORK_GROUP_SIZE": 256, "LOCAL_MEM_SIZE": 32768})
    assert set_of(log) == "gpu" and "-DLACKS_FMA" in log.named("build")[0]["flags"]


# ---- Sets of kernels


@pytest.mark.parametrize(
    ("device", "chosen"),
    [
        ({"base": "phone"}, "small"),
        ({"KERNEL_WORK_GROUP_SIZE": 64}, "small"),
        ({"MAX_WORK_GROUP_SIZE": 2}, "direct"),
        ({"KERNEL_WORK_GROUP_SIZE": 2}, "direct"),
        ({"LOCAL_MEM_SIZE": 0}, "direct"),
    ],
)
def test_a_gpu_takes_the_first_set_that_fits_and_the_cpu_set_only_if_asked(bench, device, chosen):
    assert set_of(bench(device)) == chosen
    assert set_of(bench(device, flags=["--schedules", "cpu"])) == "cpu"


def test_a_device_is_listed_with_the_set_that_suits_it(bundle, playing):
    devices = playing({}, {"base": "phone"}, {"LOCAL_MEM_SIZE": 0})
    listed = json.loads(run(bundle / "model_bench", "--devices", "--json", env=devices).stdout)
    assert [it["schedules"] for it in listed["devices"]] == ["gpu", "small", "direct"]


def test_only_rusticl_22_is_doubted_about_its_kernels(bench):
    rusticl = {"PLATFORM": "rusticl", "KERNEL_WORK_GROUP_SIZE": 8}
    assert set_of(bench(rusticl | {"DRIVER": "22.3.6"})) == "gpu"
    assert set_of(bench(rusticl | {"DRIVER": "24.2.8"})) == "direct"


# ---- Memory


def scratch_of(log):
    """Its bytes, and the launch that uses it."""
    (launch,) = [call for call in log.last_run() if "softmax" in call.get("kernel", "")]
    return log.named("buffer")[-1]["bytes"], launch


def test_scratch_is_sized_by_tasks_until_they_fill_the_device(bench):
    flags, units = ["--schedules", "cpu"], {"MAX_COMPUTE_UNITS": 132}
    few_bytes, few = scratch_of(bench(units, flags=flags, rows=3))
    assert few["groups"] == few["arguments"][0] <= 3
    assert ROW_BYTES <= few["groups"] * few["arguments"][-1] <= few_bytes < 4 * ROW_BYTES
    many_bytes, many = scratch_of(bench({"MAX_COMPUTE_UNITS": 1}, flags=flags, rows=300))
    assert many["groups"] == 32 < many["arguments"][0]
    assert 0 <= many_bytes - 32 * many["arguments"][-1] <= 128


def transfers(log):
    return [call for call in log.last_run() if call["call"] != "launch"]


def test_a_discrete_gpu_transfers_through_pinned_memory_without_waiting(bench):
    log = bench({}, rows=40)
    assert all(call["pinned"] and not call["waits"] for call in transfers(log))
    written = [call["bytes"] for call in transfers(log) if call["call"] == "write"]
    assert written == [MIB, MIB, MIB // 2, 4 * 64 * 48]
    (staging,) = [call for call in log.named("buffer") if call["memory"] == "pinned"]
    assert 0 <= staging["bytes"] - 2 * sum(written) <= 64


def test_unified_memory_is_mapped_and_only_small_tensors_are_copied(bench):
    calls = [(it["call"], it.get("bytes")) for it in transfers(bench({"base": "laptop"}))]
    large, small = 3 * ROW_BYTES, 4 * 64 * 48
    inputs = [("map", large), ("unmap", None), ("write", small)]
    assert calls == [*inputs, ("map", large), ("read", small)]


def test_without_libclang_the_check_is_skipped_with_a_note(bundle, tmp_path):
    model, env = bundle.parent / "model.onnx", os.environ | {"DNNC_LIBCLANG": str(tmp_path / "no")}
    said = dnnc(model, "-t", "opencl", "--name", "model", "-o", tmp_path, env=env).stderr
    assert said == "note: the generated code is not checked, since libclang was not found\n"
    assert (tmp_path / "model.cl").read_text() == (bundle / "model.cl").read_text()
