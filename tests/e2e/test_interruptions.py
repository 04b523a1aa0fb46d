"""A kill, a full disk or a second run leaves the bundle and the build cache usable."""

import itertools
import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from networks import DIGITS
from support import DNNC, dnnc, run

MODEL = DIGITS / "model.onnx"
OLD = ["--no-validate", "-O0", "--isa", "portable"]
NEW = ["--no-validate", "--weights", "file"]  # which adds one file and drops another
MINE = {"notes.txt": b"mine", "photos/cat.jpg": b"also mine"}


def contents(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def holds(folder, bundle):
    return all(
        (folder / name).exists() and (folder / name).read_bytes() == text
        for name, text in bundle.items()
        if name != ".dnnc-files"
    )


def is_exactly(folder, files):
    return contents(folder) == files and not any(path.is_symlink() for path in folder.iterdir())


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    root = tmp_path_factory.mktemp("bundles")
    for name, flags in (("old", OLD), ("new", NEW)):
        dnnc(MODEL, *flags, "-o", root / name)
    return contents(root / "old"), contents(root / "new")


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    library = tmp_path_factory.mktemp("faults") / "faults.so"
    run("cc", "-shared", "-fPIC", Path(__file__).parent / "programs/faults.c", "-o", library)

    def compile_into(folder, fault, at, *flags):
        faults = {"LD_PRELOAD": str(library), "FAULT": fault, "FAULT_AT": str(at)}
        command = [DNNC, MODEL, *NEW, *flags, "-o", folder]
        return subprocess.run(command, env=os.environ | faults, capture_output=True, check=False)

    return compile_into


def lay_out(folder, files):
    shutil.rmtree(folder, ignore_errors=True)
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text)


def test_a_kill_at_any_step_leaves_one_whole_bundle(bundles, faulty, tmp_path):
    old, new = bundles
    outcomes = set()
    for step in itertools.count(1, 5):
        lay_out(tmp_path, old | MINE)
        status = faulty(tmp_path, "kill", step).returncode
        if status == 0:
            break
        assert status == -signal.SIGKILL
        assert holds(tmp_path, old | MINE) or holds(tmp_path, new | MINE), step
        outcomes.add(holds(tmp_path, new))
        dnnc(MODEL, *OLD, "-o", tmp_path)
        assert is_exactly(tmp_path, old | MINE), step
    assert outcomes == {False, True}
    assert is_exactly(tmp_path, new | MINE)


def test_a_kill_leaves_one_whole_amalgamation(faulty, tmp_path):
    flags = ["--amalgamate", "--weights", "file"]
    dnnc(MODEL, *NEW, *flags, "-o", tmp_path / "new")
    dnnc(MODEL, *OLD, *flags, "-o", tmp_path / "old")
    old, new = contents(tmp_path / "old"), contents(tmp_path / "new")
    for step in itertools.count(1, 3):
        lay_out(tmp_path, old)
        if faulty(tmp_path, "kill", step, "--amalgamate").returncode == 0:
            break
        assert holds(tmp_path, old) or holds(tmp_path, new), step
    assert is_exactly(tmp_path, new)


def test_a_kill_never_leaves_half_a_new_folder(bundles, faulty, tmp_path):
    for step in itertools.count(2, 5):  # the first call marks the staging folder as dnnc's
        if faulty(tmp_path / "bundle", "kill", step).returncode == 0:
            break
        assert not (tmp_path / "bundle").exists()
    assert step > 1
    assert is_exactly(tmp_path / "bundle", bundles[1])
    assert os.listdir(tmp_path) == ["bundle"]


def test_a_full_disk_changes_nothing(bundles, faulty, tmp_path):
    old, new = bundles
    refusals = 0
    for step in range(1, 10 * len(new), 11):
        lay_out(tmp_path, old | MINE)
        result = faulty(tmp_path, "full", step)
        refusals += result.returncode == 1
        assert result.returncode == 0 or b"No space left" in result.stderr
        assert is_exactly(tmp_path, (old if result.returncode else new) | MINE), step
    assert refusals


def test_a_limit_on_file_size_is_like_a_full_disk(tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20000, 20000))

    result = dnnc(MODEL, *NEW, "-o", tmp_path / "bundle", status=1, preexec_fn=limit)
    assert "File too large" in result.stderr
    assert not os.listdir(tmp_path)


def test_a_file_system_without_links(bundles, faulty, tmp_path):
    lay_out(tmp_path, bundles[0] | MINE)
    assert faulty(tmp_path, "no-links", 0).returncode == 0
    assert is_exactly(tmp_path, bundles[1] | MINE)


def test_a_link_in_place_of_a_generated_file_is_the_users(bundles, tmp_path):
    lay_out(tmp_path, bundles[0])
    (tmp_path / "Makefile").unlink()
    (tmp_path / "Makefile").symlink_to("../rules.mk")
    assert "did not write it" in dnnc(MODEL, "-o", tmp_path, status=1).stderr
    assert (tmp_path / "Makefile").is_symlink()


def at_once(commands, **options):
    processes = [subprocess.Popen(c, stdout=subprocess.DEVNULL, **options) for c in commands]
    assert [process.wait() for process in processes] == [0] * len(commands)


def test_runs_at_once_leave_one_whole_bundle(bundles, tmp_path):
    for _ in range(2):
        at_once([[DNNC, MODEL, *flags, "-o", tmp_path / "bundle"] for flags in (OLD, NEW) * 3])
        assert any(is_exactly(tmp_path / "bundle", bundle) for bundle in bundles)
        assert os.listdir(tmp_path) == ["bundle"]


def test_the_cache_survives_races_and_damage_and_trims_itself(tmp_path):
    cache, temporary, calls = tmp_path / "cache", tmp_path / "tmp", tmp_path / "calls"
    lay_out(temporary, {"dnnc-killed/.dnnc-temporary": b"", "dnnc-output/mine": b"mine"})
    compiler = tmp_path / "cc"
    compiler.write_text(f'#!/bin/sh\necho "$*" >>"{calls}"\nexec cc "$@" -O0\n')
    compiler.chmod(0o755)
    env = os.environ | {"DNNC_CACHE": str(cache), "TMPDIR": str(temporary), "CC": str(compiler)}
    command = [DNNC, "verify", DIGITS, *OLD]

    def compilations():
        calls.write_text("")
        run(*command, env=env)
        return calls.read_text().count(" -c ")

    at_once([command] * 2, env=env)
    assert compilations() == 0
    assert os.listdir(temporary) == ["dnnc-output"]

    emptied, cut, flipped, *intact = sorted(cache.iterdir(), key=lambda path: path.stat().st_size)
    emptied.write_bytes(b"")
    cut.write_bytes(cut.read_bytes()[:-100])
    text = bytearray(flipped.read_bytes())
    text[100] ^= 1
    flipped.write_bytes(text)
    stale, foreign = cache / f"{cut.name[0] * 32}.o", cache / f"{cut.name[0]}-mine.o"
    for path in (stale, foreign):
        path.touch()
        os.truncate(path, 1 << 30)
        os.utime(path, (0, 0))
    assert compilations() == 3
    assert compilations() == 0
    assert set(cache.iterdir()) == {emptied, cut, flipped, *intact, foreign}
