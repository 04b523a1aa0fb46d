"""pool.c runs the thread pool against a mock system, which has two processors."""

import subprocess
import time
from pathlib import Path

import pytest
from support import ROOT, run

from guarded import HERE, THREAD_SANITIZER

HANG = 300


def build(folder, *compiler):
    wraps = [f"-Wl,--wrap={name}" for name in ("open", "pthread_create", "sched_getaffinity")]
    sources = HERE / "pool.c", *(ROOT / f"runtime/os/bundle_{it}threads.c" for it in ("", "posix_"))
    run(*compiler, "-I", ROOT, *sources, *wraps, "-pthread", "-lm", "-o", folder / "pool")
    return folder / "pool"


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    return build(tmp_path_factory.mktemp("pool"), "cc", "-O2", "-U_FORTIFY_SOURCE")


@pytest.fixture(scope="module")
def sanitized_pool(tmp_path_factory):
    return build(tmp_path_factory.mktemp("pool"), *THREAD_SANITIZER)


def answer(*command, folder):
    return int(run(*command, cwd=folder, timeout=HANG).stdout)


@pytest.mark.parametrize("scenario", ["jobs", "wake"])
@pytest.mark.parametrize("threads", [2, 3, 32])
def test_each_task_runs_once_and_without_a_race(sanitized_pool, tmp_path, scenario, threads):
    assert answer(sanitized_pool, scenario, threads, folder=tmp_path) == threads


@pytest.mark.parametrize("startable", [0, 1, 5])
def test_the_rest_do_the_work_of_threads_that_cannot_start(pool, tmp_path, startable):
    assert answer(pool, "jobs", 8, startable, folder=tmp_path) == startable + 1


def test_the_child_of_a_fork_runs_and_stops_without_the_workers(pool, tmp_path):
    assert answer(pool, "fork", 4, folder=tmp_path) == 4


def test_workers_take_on_the_callers_floating_point_mode(pool, tmp_path):
    assert answer(pool, "modes", 3, folder=tmp_path) == 3


@pytest.mark.full
def test_they_do_so_on_aarch64(tmp_path):
    pool = build(tmp_path, "aarch64-linux-gnu-gcc", "-O2", "-U_FORTIFY_SOURCE")
    emulator = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]
    assert answer(*emulator, pool, "modes", 3, folder=tmp_path) == 3


def states_and_switches(pid):
    files = sorted(Path(f"/proc/{pid}/task").glob("*/status"))
    lines = [line for file in files for line in file.read_text().splitlines()]
    return [line for line in lines if line.startswith("State") or "ctxt_switches" in line]


@pytest.mark.parametrize("threads", [2, 8])
def test_idle_workers_are_never_scheduled(pool, tmp_path, threads):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([pool, "idle", str(threads)], cwd=tmp_path, **pipes) as process:
        assert process.stdout.readline() == b"idle\n"
        for _ in range(HANG):
            before = states_and_switches(process.pid)
            time.sleep(0.3)
            is_still = states_and_switches(process.pid) == before
            if is_still and sum("sleeping" in line for line in before) == threads:
                break
        else:
            pytest.fail(f"the workers keep running: {before}")
        process.communicate()
    assert process.returncode == 0


def version_1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": "100000"}


V1_GROUPS = "12:cpuset:/other\n5:memory:/other\n4:cpu,cpuacct:/pod/box\n0::/"
LIMITS = {
    "no control groups": (None, {}, 48),
    "v2 without a quota": ("0::/", {"cpu.max": "max 100000"}, 48),
    "v2 in a container": ("0::/", {"cpu.max": "400000 100000"}, 4),
    "v2 without /proc": (None, {"cpu.max": "400000 100000"}, 4),
    "v2 rounds up": ("0::/", {"cpu.max": "125000 50000"}, 3),
    "v2 under one processor": ("0::/", {"cpu.max": "1000 100000"}, 1),
    "v2 above the affinity": ("0::/", {"cpu.max": "17592186044415 1000"}, 48),
    "v2 in a service": ("0::/a/b", {"a/b/cpu.max": "200000 100000", "c/cpu.max": "1 1"}, 2),
    "v2 in a slice": ("0::/a/b", {"a/b/cpu.max": "9 1", "a/cpu.max": "5 1"}, 5),
    "v2 with nonsense": ("0::/" + "x" * 9000, {"cpu.max": "100 0"}, 48),
    "v1 without a quota": (V1_GROUPS, version_1("cpu/pod/box", "-1"), 48),
    "v1 on a host": (V1_GROUPS, version_1("cpu/pod", "600000") | version_1("cpu/other", "1"), 6),
    "v1 in a container": (V1_GROUPS, version_1("cpu,cpuacct", "150000"), 2),
    "v1 mounted alone": ("3:cpuacct:/other\n2:cpu:/box", version_1("cpu/box", "300000"), 3),
}


@pytest.mark.parametrize(("groups", "files", "expected"), LIMITS.values(), ids=LIMITS)
def test_the_default_respects_affinity_and_quotas(pool, tmp_path, groups, files, expected):
    texts = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (texts | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert answer(pool, "usable", 48, folder=tmp_path) == expected
