"""The OpenCL runtime: devices, sets of kernels, limits, errors and the cache of programs."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from networks import Network
from onnx import helper
from support import dnnc, make_model, normal, run, write_case

PROGRAMS = Path(__file__).parent / "programs"
VENDORS = Path("/etc/OpenCL/vendors")
AS_GPU = {"FAKE_GPU": "pthread"}
LAYER_BYTES = 4 * 48 * 48


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    """The environment in which PoCL is the only driver, behind programs/fake_driver.c."""
    folder = tmp_path_factory.mktemp("driver")
    shutil.copy(VENDORS / "pocl.icd", folder)
    flags = ["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "-o", folder / "fake.so", "-ldl"]
    run("cc", PROGRAMS / "fake_driver.c", *flags)
    ours = ("DNNC_DEVICE", "DNNC_SCHEDULES", "DNNC_PROGRAM_CACHE")
    return {name: value for name, value in os.environ.items() if name not in ours} | {
        "LD_PRELOAD": str(folder / "fake.so"),
        "OCL_ICD_VENDORS": str(folder),
    }


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    """Three layers alike, so that there are few kernels to compile, and several weights."""
    net = Network({"rows": 20}, {"rows": 3})
    x = net.input("rows", 48)
    for _ in range(3):
        x = net.node("Tanh", net.node("MatMul", x, net.weight(48, 48)))
    net.outputs.append(x)
    return net.write(tmp_path_factory.mktemp("layers"))


@pytest.fixture(scope="module")
def bundle(case, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    dnnc(case / "model.onnx", "-t", "opencl", "--name", "bundle", "-o", folder)
    run("make", "bundle_bench", "CFLAGS=-O0", cwd=folder)
    return folder


@pytest.fixture
def bench(bundle, driver, tmp_path):
    """Runs the bundle's bench driver. The result also has its `calls`, `report` and `outputs`."""

    def run_bench(*flags, status=0, runs=0, **variables):
        log, outputs = tmp_path / "calls", tmp_path / "outputs"
        log.write_text("")
        env = driver | {"FAKE_LOG": str(log)} | {k: str(v) for k, v in variables.items()}
        command = ["--dim", "rows=5", "--runs", runs, "--json", "--outputs", outputs, *flags]
        result = run(bundle / "bundle_bench", *command, status=status, env=env)
        result.calls = log.read_text().split()
        result.report = json.loads(result.stdout) if result.stdout else None
        result.outputs = outputs.read_bytes() if outputs.exists() else None
        return result

    return run_bench


# ---- Devices and sets


def test_devices_are_listed_and_a_gpu_is_preferred(driver, bench):
    two = {"POCL_DEVICES": "pthread basic"}

    def listed(**variables):
        return json.loads(dnnc("devices", "--json", env=driver | two | variables).stdout)["devices"]

    plain = listed()
    assert [(it["kind"], it["schedules"]) for it in plain] == [("cpu", "cpu")] * 2
    assert [it["is_default"] for it in plain] == [True, False]
    assert all(it["memory_bytes"] >= it["buffer_bytes"] > it["local_bytes"] > 0 for it in plain)
    assert [it["is_default"] for it in listed(DNNC_DEVICE="1")] == [False, True]
    second = {"FAKE_GPU": plain[1]["name"], "FAKE_EXTENSIONS": "cl_khr_fp16"}
    gpu = listed(**second)[1]
    assert (gpu["kind"], gpu["schedules"], gpu["is_default"]) == ("gpu", "gpu", True)
    assert gpu["has_float16"] and not gpu["has_float64"]
    assert f"1: {gpu['name']} (the default)" in dnnc("devices", env=driver | two | second).stdout
    assert bench("--devices", **two).report["devices"][1]["name"] == gpu["name"]

    def chosen(*flags, **variables):
        return bench(*flags, runs=1, **two, **second, **variables).report["device"]

    assert chosen() == chosen("--device", "gpu", DNNC_DEVICE="0") == gpu["name"]
    assert chosen(DNNC_DEVICE="cpu") == chosen("--device", plain[0]["name"]) == plain[0]["name"]


@pytest.mark.parametrize(
    ("flags", "variables", "schedules"),
    [
        ([], {}, "cpu"),
        ([], AS_GPU, "gpu"),
        ([], {"FAKE_NATIVE_VECTOR_WIDTH_FLOAT": 1}, "gpu"),
        ([], {"DNNC_SCHEDULES": "gpu"}, "gpu"),
        (["--schedules", "cpu"], AS_GPU | {"DNNC_SCHEDULES": "gpu"}, "cpu"),
    ],
)
def test_the_set_suits_the_device_unless_one_is_asked_for(bench, flags, variables, schedules):
    result = bench(*flags, "--profile", runs=2, **variables)
    report = result.report
    assert report["schedules"] == schedules
    assert len(report["profile"]) == report["launches"] > 0
    for step in report["profile"]:
        assert step["kernel"].startswith("cpu_") == (schedules == "cpu") and step["ms"] > 0
    assert result.calls.count("clGetEventProfilingInfo") == 2 * 2 * report["launches"]


def test_an_unknown_set_is_refused(bench, case):
    assert "gpu or cpu, not 'tpu'" in bench(DNNC_SCHEDULES="tpu", status=1).stderr
    dnnc("run", case / "model.onnx", "-t", "opencl", "--schedules", "tpu", status=2)


def test_a_later_run_only_writes_launches_reads_and_waits_once(bench):
    calls = bench(runs=1, **AS_GPU).calls
    # The first run only learns the size of the output, and the second binds the last kernel.
    runs = " ".join(calls[calls.index("clEnqueueNDRangeKernel") :]).split("clFinish")[2:-2]
    expected = ["clEnqueueWriteBuffer", *["clEnqueueNDRangeKernel"] * 3, "clEnqueueReadBuffer"]
    assert runs and all(run.split() == expected for run in runs)


def test_the_api_tells_of_devices_sets_and_steps(bundle, driver, tmp_path):
    run("make", "libbundle.a", "CFLAGS=-O0", cwd=bundle)
    libraries = [bundle / "libbundle.a", "-lm", "-lOpenCL"]
    run("cc", f"-I{bundle}", PROGRAMS / "opencl_api.c", *libraries, "-o", tmp_path / "program")
    run(tmp_path / "program", tmp_path / "cache", env=driver)
    assert len(list((tmp_path / "cache").iterdir())) == 1


# ---- Limits


@pytest.mark.parametrize(
    ("limit", "complaint"),
    [
        ({"FAKE_MAX_WORK_GROUP_SIZE": 16}, "needs work-groups of"),
        ({"FAKE_KERNEL_GROUP": 16}, "needs work-groups of"),
        ({"FAKE_LOCAL_MEM_SIZE": 256}, "bytes of local memory, and the limit is 256"),
    ],
)
def test_a_set_that_is_asked_for_must_fit(bench, limit, complaint):
    assert complaint in bench("--schedules", "gpu", status=1, **AS_GPU, **limit).stderr


@pytest.fixture(scope="module")
def large_bundle(tmp_path_factory):
    net = Network({"n": 3}, {"n": 2})
    x, y = net.input("n", 1001), net.input("n", 1)
    net.outputs += [net.node("Add", x, y), net.node("Neg", y), net.node("Abs", x)]
    folder = net.write(tmp_path_factory.mktemp("large"))
    dnnc(folder / "model.onnx", "-t", "opencl", "--name", "bundle", "-o", folder / "bundle")
    run("make", "bundle_bench", "CFLAGS=-O0", cwd=folder / "bundle")
    return folder / "bundle"


# The larger size fills the staging buffer, so that it is reused within the run.
@pytest.mark.parametrize("rows", [20, 3000])
def test_staged_and_mapped_transfers_give_what_plain_ones_do(large_bundle, driver, tmp_path, rows):
    def outputs(**variables):
        flags = ["--dim", f"n={rows}", "--runs", 0, "--schedules", "cpu", "--outputs", "outputs"]
        run(large_bundle / "bundle_bench", *flags, cwd=tmp_path, env=driver | variables)
        return (tmp_path / "outputs").read_bytes()

    plain = outputs()
    assert outputs(**AS_GPU, FAKE_HOST_UNIFIED_MEMORY="0") == plain
    assert outputs(**AS_GPU, FAKE_HOST_UNIFIED_MEMORY="1") == plain


@pytest.mark.parametrize("schedules", ["gpu", "cpu"])
def test_weights_and_workspace_are_split_over_buffers(bench, schedules):
    flags = ["--schedules", schedules, "--dim", "rows=48"]
    whole, split = bench(*flags), bench(*flags, FAKE_MAX_MEM_ALLOC_SIZE=2 * LAYER_BYTES - 1)
    assert split.calls.count("clCreateBuffer") >= whole.calls.count("clCreateBuffer") + 3
    assert split.outputs == whole.outputs


@pytest.mark.parametrize(
    ("variables", "complaint"),
    [
        ({"FAKE_ERROR_clGetDeviceIDs": -1}, "no installed driver finds one"),
        ({"DNNC_DEVICE": "abacus"}, "none of the 1 OpenCL devices matches 'abacus'"),
        ({"FAKE_MAX_PARAMETER_SIZE": 16}, "bytes of arguments, and the limit is 16"),
        ({"FAKE_MAX_MEM_ALLOC_SIZE": 4096}, "of the weights must lie in one buffer"),
        ({"FAKE_GLOBAL_MEM_SIZE": 4096}, "not enough device memory: the weights need"),
        ({"FAKE_GLOBAL_MEM_SIZE": 3 * LAYER_BYTES + 64}, "the weights and the workspace need"),
        ({"FAKE_ERROR_clCreateBuffer": -4}, "for the weights: not enough device memory"),
        ({"FAKE_ERROR_clEnqueueWriteBuffer": -5}, "for the weights: not enough device memory"),
        ({"FAKE_ERROR_clEnqueueNDRangeKernel": -4}, "not enough device memory"),
        ({"FAKE_ERROR_clFinish": -5}, "could not finish the run: CL_OUT_OF_RESOURCES"),
        ({"POCL_EXTRA_BUILD_FLAGS": "-Dscratch_bytes=42"}, "CL_BUILD_PROGRAM_FAILURE"),
    ],
)
def test_failures_name_their_cause(bench, variables, complaint):
    message = bench(status=1, **variables).stderr
    assert complaint in message
    assert "BUILD" not in complaint or "error: " in message.partition("the log of")[2]


def test_no_driver_is_a_clear_error(bench, driver, tmp_path):
    nowhere = {"OCL_ICD_VENDORS": str(tmp_path)}
    assert "no driver is installed" in bench(status=1, **nowhere).stderr
    assert "there is no OpenCL device" in dnnc("devices", status=1, env=driver | nowhere).stderr


def test_only_a_model_in_float64_needs_it(driver, tmp_path):
    def verify(dtype, status):
        inputs = {"x": normal(3).astype(dtype)}
        nodes = [helper.make_node("Mul", ["x", "x"], ["y"])]
        case = write_case(
            tmp_path, make_model(nodes, inputs, ["y"], shapes={"x": ["double"]}), inputs
        )
        env = driver | {"FAKE_EXTENSIONS": "cl_khr_icd"}
        return dnnc("verify", case, "-t", "opencl", status=status, env=env).stderr

    verify(np.float32, 0)
    assert "computes in float64, which the device lacks" in verify(np.float64, 1)


def test_a_loop_that_llvmpipe_cuts_short_is_an_error(tmp_path):
    inputs = {"x": np.ones(70000, np.float32)}
    inputs["x"][59999] = 2
    nodes = [helper.make_node("CumProd", ["x", "axis"], ["y"])]
    model = make_model(nodes, inputs, ["y"], {"axis": 0}, opset=26, shapes={"x": ["n"]})
    onnx.save(model, tmp_path / "m.onnx")

    def products(count, status):
        np.save(tmp_path / "x.npy", inputs["x"][:count])
        flags = ["-t", "opencl", "--device", "llvmpipe", "-i", f"x={tmp_path / 'x.npy'}"]
        env = os.environ | {"RUSTICL_ENABLE": "llvmpipe"}
        result = dnnc("run", tmp_path / "m.onnx", *flags, status=status, env=env)
        return result.stdout + result.stderr

    assert "largest 2 at index 59999" in products(60000, 0)
    assert "llvmpipe cut cumprod_0 short" in products(70000, 1)


# ---- The cache of programs


def was_compiled(result):
    return "clCreateProgramWithSource" in result.calls


def test_a_program_is_compiled_once_for_each_driver_and_set(bench, tmp_path):
    cache = {"DNNC_PROGRAM_CACHE": tmp_path / "new" / "folder"}
    first, second = bench(**cache), bench(**cache)
    assert was_compiled(first) and not was_compiled(second) and first.outputs == second.outputs
    assert was_compiled(bench(**cache, FAKE_DRIVER="a later one"))
    assert was_compiled(bench("--schedules", "gpu", **cache))
    assert [path.suffix for path in cache["DNNC_PROGRAM_CACHE"].iterdir()] == [".program"] * 3
    refused = bench(**cache, FAKE_ERROR_clCreateProgramWithBinary=-42)
    assert was_compiled(refused) and refused.outputs == first.outputs


def test_a_damaged_entry_is_rebuilt_and_never_reaches_the_driver(bench, tmp_path):
    cache = {"DNNC_PROGRAM_CACHE": tmp_path / "cache"}
    expected = bench(**cache).outputs
    (entry,) = (tmp_path / "cache").iterdir()
    good = entry.read_bytes()
    flipped = [good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :] for at in (8, 16, len(good) // 2)]
    for damaged in b"", good[:-1], good + b"\0", *flipped:
        entry.write_bytes(damaged)
        result = bench(**cache)
        assert "clCreateProgramWithBinary" not in result.calls and result.outputs == expected
    assert not was_compiled(bench(**cache))


def test_the_default_cache_serves_a_driver_that_has_none(bench, tmp_path):
    home = {"DNNC_CACHE": "", "XDG_CACHE_HOME": "", "HOME": tmp_path / "home"}
    assert was_compiled(bench(**home)) and not home["HOME"].exists()
    first, second = (bench(**home, POCL_KERNEL_CACHE=0) for _ in range(2))
    assert was_compiled(first) and not was_compiled(second) and first.outputs == second.outputs
    assert len(list(home["HOME"].glob(".cache/dnnc/opencl/*.program"))) == 1


def test_the_cache_may_be_off_or_impossible(bench, tmp_path):
    (tmp_path / "file").write_text("")
    for place in "off", "off", tmp_path / "file" / "folder":
        assert was_compiled(bench(DNNC_PROGRAM_CACHE=place, DNNC_CACHE=tmp_path / "unused"))
    assert not (tmp_path / "unused").exists() and not Path("off").exists()


def test_a_full_cache_loses_its_oldest_entries_and_nothing_else(bench, tmp_path):
    names = ["notes.program", f"{'0' * 32}.program", f"{'1' * 32}.program"]
    for age, name in enumerate(names):
        with (tmp_path / name).open("wb") as sparse:
            sparse.truncate(600 << 20)
        os.utime(tmp_path / name, (age, age))
    bench(DNNC_PROGRAM_CACHE=tmp_path)
    assert [(tmp_path / name).exists() for name in names] == [True, False, True]
