"""`dnnc tune` and `--tuning`. A stand-in gives the times, so nothing here depends on speed."""

import json
import os
import random
import re
import subprocess
import sys

import numpy as np
import onnx
import pytest
import timing_stand_in
from networks import CASES, DIGITS, RAGGED, Network, attention, mobile_block, native_isas
from support import DNNC, dnnc
from text_models import parse

VERSION_1 = CASES / "tuning" / "digits-version-1.json"
STAND_IN = timing_stand_in.__file__
PORTABLE = ["--isa", "portable", "--no-validate"]
AMPLE = ["--budget", 3000]


def write_tuning(path, choices):
    entries = [{"key": key, "values": values} for key, values in choices.items()]
    path.write_text(json.dumps({"format": "dnnc-tuning", "version": 1, "entries": entries}))
    return path


def entries_in(path):
    return {entry["key"]: entry for entry in json.loads(path.read_text())["entries"]}


def choices_in(path):
    return {key: entry["values"] for key, entry in entries_in(path).items() if entry["values"]}


def decisions(model, folder, *flags):
    """Maps each key to its candidates and the chosen one."""
    dump = dnnc(model, *flags, "--no-validate", "--dump", "tuning", "-o", folder).stdout
    found = {}
    for key, listed in re.findall(r"^(.*): ([*\[].*)$", dump, re.MULTILINE):
        candidates = [json.loads(it) for it in re.findall(r"\[.*?\]", listed)]
        found.setdefault(key, (candidates, json.loads(re.search(r"\*(\[.*?\])", listed)[1])))
    return found


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


class Workbench:
    """Two independent products, which are two kernels with a few candidates each."""

    def __init__(self, folder):
        self.folder = folder
        net = Network()
        for depth in (5, 7):
            net.output("MatMul", net.input(1, depth), net.weight(depth, 8))
        self.model = net.write(folder / "case") / "model.onnx"
        self.file = folder / "tuning.json"
        found = decisions(self.model, folder / "bundle", *PORTABLE)
        self.candidates = {key: it[0] for key, it in found.items() if " tile " in key}
        self.keys = list(self.candidates)

    def choice(self, kernel, rank):
        return {self.keys[kernel]: self.candidates[self.keys[kernel]][rank]}

    def text(self, kernel, rank):
        forced = write_tuning(self.folder / "forced.json", self.choice(kernel, rank))
        dnnc(self.model, *PORTABLE, "--tuning", forced, "-o", self.folder / "bundle")
        source = (self.folder / "bundle" / "model.c").read_text()
        return list(timing_stand_in.kernels_in(source).values())[kernel]

    def tune(self, fates=None, flags=PORTABLE, model=None, **script):
        script["kernels"] = {self.text(*which): fate for which, fate in (fates or {}).items()}
        (self.folder / "script").write_text(json.dumps(script))
        (self.folder / "builds").write_text("")
        temporary = self.folder / "temporary"
        temporary.mkdir(exist_ok=True)
        variables = {
            "DNNC_EMULATOR": f"{sys.executable} -SE {STAND_IN} {self.folder}/script",
            "CFLAGS": "-O0",
            "TMPDIR": str(temporary),
        }
        command = [DNNC, "tune", model or self.model, *flags, *AMPLE, "-o", self.file]
        command = ["sh", "-c", 'echo $$ >"$0"; exec "$@"', self.folder / "pid", *command]
        result = subprocess.run(
            list(map(str, command)),
            env=os.environ | variables,
            capture_output=True,
            text=True,
            check=False,
        )
        assert result.returncode == (1 if "interrupt_at" in script else 0), result.stderr
        assert not list(temporary.iterdir())
        return result


@pytest.fixture
def bench(tmp_path):
    return Workbench(tmp_path)


def test_the_fastest_sound_candidate_of_each_kernel_wins(bench):
    fates = {(0, 1): 8, (0, 6): 4, (0, 7): 6, (0, 3): "fails", (1, 2): 7, (1, 5): "wrong"}
    result = bench.tune(fates)
    assert choices_in(bench.file) == bench.choice(0, 6) | bench.choice(1, 2)
    assert "takes 11 ms instead of 20" in result.stdout
    assert "2 failed" in result.stdout
    assert "candidates are left" not in result.stdout
    assert re.search(f"'{bench.keys[0]}' is left out: the device refuses", result.stderr)
    assert re.search(f"'{bench.keys[1]}' is left out: .* differs from the untuned", result.stderr)
    assert dnnc("verify", bench.model.parent, *PORTABLE, "--tuning", bench.file).stderr == ""


def test_slight_gains_and_those_that_slow_the_whole_model_are_refused(bench):
    bench.tune({(0, 1): 9.9, (1, 1): 5}, overhead=6, interrupt_at=8)
    assert choices_in(bench.file) == {}
    for kernel in (0, 1):
        key = bench.keys[kernel]
        assert bench.candidates[key][1] in entries_in(bench.file)[key]["tried"]


def test_an_interrupted_run_keeps_its_gains_and_the_next_goes_on(bench):
    foreign = {"neon tile float32 9x9 over 9": [3, 2]}
    write_tuning(bench.file, foreign)
    fates = {(0, 1): 5}
    assert "interrupted" in bench.tune(fates, interrupt_at=7).stderr
    assert choices_in(bench.file) == foreign | bench.choice(0, 1)
    key = bench.keys[1]
    before = entries_in(bench.file)[key]["tried"]
    bench.tune(fates, interrupt_at=5)
    assert choices_in(bench.file) == foreign | bench.choice(0, 1)
    after = entries_in(bench.file)[key]["tried"]
    assert before
    assert after[: len(before)] == before
    assert len(after) > len(before)


@pytest.mark.parametrize("fate", [12, "wrong"])
def test_earlier_choices_that_do_harm_here_are_dropped(bench, fate):
    write_tuning(bench.file, bench.choice(1, 4))
    assert "earlier tuning" in bench.tune({(1, 4): fate}, interrupt_at=3).stderr
    assert choices_in(bench.file) == {}


def test_gpu_teams_are_timed_by_the_real_driver_at_planned_sizes(bench):
    net = Network(*RAGGED)
    net.output("MatMul", net.input("batch", "height", 12), net.weight(12, 20))
    model = net.write(bench.folder / "open") / "model.onnx"
    flags = ["-t", "opencl", "--schedules", "gpu"]
    result = bench.tune(flags=flags, model=model, real_times=True, interrupt_at=3)
    assert "seeded input x0 [1, 128, 12]" in result.stderr
    assert "tried 1 candidate in 1 build" in result.stdout
    assert "failed" not in result.stdout
    assert all(key.startswith("opencl-gpu team") for key in entries_in(bench.file))


def test_a_model_that_refuses_the_planned_sizes_is_tuned_at_the_smallest(bench):
    model = bench.folder / "strict.onnx"
    text = "g (float[1, n] x) => (float[1] y) { y = Reshape(x, shape) }"
    onnx.save(parse(text, weights={"shape": np.int64([1])}), model)
    messages = bench.tune(model=model, real_times=True).stderr
    assert "seeded input x [1, 1]\nwarning: tuning for the smallest sizes" in messages
    assert entries_in(bench.file) == {}


def test_the_budget_stops_a_compiler_that_hangs(tmp_path):
    compiler = tmp_path / "cc"
    os.mkfifo(tmp_path / "alive")
    alive = os.open(tmp_path / "alive", os.O_RDONLY | os.O_NONBLOCK)
    compiler.write_text(f"#!/bin/sh\nexec >'{tmp_path}/alive'\nsleep 3000\n")
    compiler.chmod(0o755)
    command = ["tune", DIGITS / "model.onnx", *PORTABLE, "--budget", 2, "-o", tmp_path / "t.json"]
    result = dnnc(*command, status=1, env=os.environ | {"CC": str(compiler)})
    assert "raise --budget" in result.stderr
    assert not (tmp_path / "t.json").exists()
    os.set_blocking(alive, True)
    assert os.read(alive, 1) == b""  # which waits for as long as any of its processes lives
    os.close(alive)


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        ("", 2, "needs -o FILE"),
        ("-o t.json --budget 0", 2, "more than 0 seconds"),
        ("-o t.json --budget soon", 2, "needs a number"),
        ("-o t.json -O0", 2, "nothing to tune"),
        ("-o t.json --dim nowhere=3", 2, "nowhere"),
        ("-o notes.txt", 1, "notes.txt: this is not JSON"),
        ("-o notes.txt/t.json", 1, "cannot create the folder"),
        ("-o .", 1, "is a folder"),
    ],
)
def test_bad_requests_change_nothing(tmp_path, flags, status, cause):
    (tmp_path / "notes.txt").write_text("mine")
    result = dnnc("tune", DIGITS / "model.onnx", *flags.split(), status=status, cwd=tmp_path)
    assert cause in result.stderr
    assert contents(tmp_path) == {"notes.txt": b"mine"}


def test_a_version_1_file_opens_and_gives_one_bundle(tmp_path):
    command = [DIGITS / "model.onnx", "--isa", "avx2", "--no-validate"]
    dnnc(*command, "-o", tmp_path / "untuned")
    for name in ("first", "second"):
        dnnc(*command, "--tuning", VERSION_1, "-o", tmp_path / name, "--depfile", tmp_path / "d")
    assert contents(tmp_path / "first") == contents(tmp_path / "second")
    assert contents(tmp_path / "first") != contents(tmp_path / "untuned")
    assert VERSION_1.name in (tmp_path / "d").read_text()


def test_entries_that_do_not_match_are_ignored_with_a_note(bench):
    stale = {bench.keys[0]: [1, 4000], bench.keys[1]: [-1], "a key of the future": [1, 2]}
    write_tuning(bench.file, stale)
    dnnc(bench.model, *PORTABLE, "-o", bench.folder / "untuned")
    notes = dnnc(bench.model, *PORTABLE, "--tuning", bench.file, "-o", bench.folder / "out").stderr
    assert f"[1, 4000] is no candidate for '{bench.keys[0]}'" in notes
    assert "ignoring 1 of 3 choices" in notes
    assert contents(bench.folder / "out") == contents(bench.folder / "untuned")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version":1', '"version":2', "format version 2, and this dnnc reads up to 1"),
        ('"version":1', '"version":"1"', 'no valid "version"'),
        ("dnnc-tuning", "other", "not a tuning file"),
        ("\n]}", "", "not JSON"),
        ('"entries"', '"entrées"', 'no list of "entries"'),
        ('"key"', '"name"', 'entry 1: it has no "key"'),
        ("avx2", "ávx2", "not printable ASCII"),
        ('"values":[', '"values":[0.5,', "whole numbers"),
        ('"values":[', '"values":[1e10,', "whole numbers"),
        ('"values":[', '"values":[' + "1," * 12, "whole numbers"),
        ('"entries":[', '"entries":[' + '{"key":"k","values":null},' * 2, "entry 2: an earlier"),
    ],
)
def test_a_newer_or_damaged_file_is_refused(tmp_path, old, new, cause):
    damaged = tmp_path / "damaged.json"
    damaged.write_text(VERSION_1.read_text().replace(old, new))
    command = [DIGITS / "model.onnx", "--tuning", damaged, "-o", tmp_path / "out"]
    message = dnnc(*command, status=1).stderr
    assert message.startswith(f"dnnc: {damaged}: ")
    assert cause in message
    assert not (tmp_path / "out").exists()


def verify_with_drawn_choices(net, folder, seed, compile_flags, run_flags=(), question=""):
    """Returns the choices. Blocks are drawn second, since they follow from the tiles."""
    case = net.write(folder / "case")
    draw = random.Random(seed)
    choices = {}
    file = folder / "tuning.json"
    for pattern in (" t(ile|eam) ", " block/"):
        flags = [*compile_flags, "--tuning", write_tuning(file, choices)]
        for key, (candidates, _) in decisions(case / "model.onnx", folder / "out", *flags).items():
            if re.search(pattern, key) and question in key:
                choices[key] = draw.choice(candidates[1:] or candidates)
    flags = [*compile_flags, "--tuning", write_tuning(file, choices)]
    made = decisions(case / "model.onnx", folder / "out", *flags)
    assert {key: made[key][1] for key in choices} == choices
    environment = os.environ | {"CFLAGS": "-O0"}
    assert dnnc("verify", case, *flags, *run_flags, env=environment).stderr == ""
    return choices


def ragged_products(net, seed, count):
    draw = random.Random(seed)
    for _ in range(count):
        rows, columns, depth = (draw.randrange(3, most, 2) for most in (150, 150, 200))
        net.output("MatMul", net.input(rows, depth), net.weight(depth, columns))
    x = net.input("batch", 6, "height", "width")
    net.outputs.append(net.conv(x, 19 + 2 * seed, 6, 3, 2, pads=[1, 0, 1, 1]))
    net.output("MatMul", net.input("batch", "height", 45), net.input("batch", 45, "width"))


@pytest.mark.parametrize("seed", range(3))
def test_any_tile_and_block_gives_the_right_results(tmp_path, seed):
    net = Network(*RAGGED[: 1 + seed % 2])
    ragged_products(net, seed, 6)
    mobile_block(net)
    attention(net)
    isas = [*native_isas(), "portable"]
    choices = verify_with_drawn_choices(net, tmp_path, seed, ["--isa", isas[seed % len(isas)]])
    assert len({str(values) for key, values in choices.items() if " tile " in key}) >= 8
    assert len({str(values) for key, values in choices.items() if " block/" in key}) >= 8


def test_any_gpu_team_gives_the_right_results(tmp_path):
    net = Network(*RAGGED)
    ragged_products(net, 0, 12)
    flags = ["-t", "opencl"], ["--schedules", "gpu"]
    choices = verify_with_drawn_choices(net, tmp_path, 0, *flags, question="opencl-gpu")
    assert len({str(values) for values in choices.values()}) >= 10
