"""Help, suggestions, colour, progress, the man page and completion."""

import contextlib
import os
import pty
import re
import shlex
import subprocess

import pytest
from networks import DIGITS
from support import DNNC, ROOT, dnnc, run, saved
from text_models import parse

MODEL = DIGITS / "model.onnx"
ESCAPE = "\x1b["


def flags_in(text):
    return set(re.findall(r"^  (-[-\w]+)", text, re.MULTILINE))


def commands():
    listing = dnnc("--help").stdout.split("\n\n")[1]
    return re.findall(r"^  dnnc ([a-z]+)", listing, re.MULTILINE)


def on_terminal(*command, typed="", cwd=None, **variables):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": ""} | variables
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen(["setsid", "--ctty", *command], env=environment, cwd=cwd, **streams):
        os.close(theirs)
        os.write(ours, typed.encode())
        shown = b""
        with contextlib.suppress(OSError):  # which is how a terminal tells its end
            while piece := os.read(ours, 4096):
                shown += piece
    os.close(ours)
    return shown.decode()


@pytest.mark.quick
def test_each_command_has_help_with_examples_that_parse():
    everything = flags_in(dnnc("--help").stdout)
    assert {"run", "verify", "bench", "print"} <= set(commands())
    for command in ["", *commands()]:
        text = dnnc(*command.split(), "--help").stdout
        assert text == dnnc("help", *command.split()).stdout
        assert flags_in(text) <= everything
        assert max(map(len, text.splitlines())) <= 100
        examples = re.findall(r"dnnc ([^|&>)\n]*)", text.split("Examples:")[1].split("\n\n")[0])
        assert examples, command
        for example in examples:
            dnnc(*shlex.split(example), "--help")  # flags before it are checked
    assert "--save" in flags_in(dnnc("run", "--help").stdout) - flags_in(dnnc("bench", "-h").stdout)


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("rnu m.onnx", "did you mean 'run'?"),
        ("benchmark m.onnx", "did you mean 'bench'?"),
        ("compile m.onnx", "`dnnc MODEL.onnx`"),
        ("frobnicate m.onnx", "unknown command 'frobnicate'"),
        ("frobnicate --json", "the commands are: help, run, verify"),
        ("-t cpu run m.onnx", "the command 'run' must come first"),
        ("m.onnx --dim batch=1-8", "DIM=LO..HI"),
        ("m.onnx --dim batch=8..1", "the smaller number comes first"),
        ("m.onnx --dim batch=1 --dim batch=8", "--dim batch is given twice"),
        ("bench m.onnx --thraeds=2", "did you mean '--threads'?"),
        ("bench m.onnx --prof", "did you mean '--profile'?"),
        ("m.onnx -name x", "did you mean '--name'?"),
        ("m.onnx --target cpu", "did you mean '-t'?"),
        ("m.onnx --output x", "did you mean '-o'?"),
        ("m.onnx --frobnicate", "unknown option '--frobnicate'\n"),
        ("run m.onnx --runs 3", "but to `dnnc bench`"),
        ("print tcsh", "bash, zsh, fish"),
    ],
)
def test_a_slip_gets_advice(typed, advice):
    assert advice in dnnc(*typed.split(), status=2).stderr


def test_a_file_may_be_named_like_a_mistyped_command(tmp_path):
    (tmp_path / "rnu").symlink_to(MODEL)
    dnnc("rnu", "--no-validate", cwd=tmp_path)
    assert (tmp_path / "generated/rnu-cpu/rnu.h").exists()


def test_a_folder_does_not_hide_an_unknown_command(tmp_path):
    (tmp_path / "build").mkdir()
    assert "unknown command 'build'" in dnnc("build", MODEL, cwd=tmp_path, status=2).stderr


def test_one_dimension_cannot_have_two_sizes(tmp_path):
    model = saved(tmp_path, parse("g (float[n] a, float[n] b) => (float[n] y) { y = Add(a, b) }"))
    dnnc("inspect", model, "--dim", "n=2", "--dim", "n=2", "--dim", "b:0=2")
    for other in ("n=3", "a:0=1..3"):
        refusal = dnnc("inspect", model, "--dim", other, "--dim", "b:0=2", status=2).stderr
        assert "different sizes to one dimension, 'n'" in refusal


def test_many_seeded_inputs_of_one_shape_share_a_line(tmp_path):
    names = [f"past_{number}" for number in range(60)]
    inputs = ", ".join(f"float[2, n] {name}" for name in names)
    text = f"g (float[1] x, {inputs}) => (float[2, n] y) {{ y = Sum(x, {', '.join(names)}) }}"
    assert dnnc("run", saved(tmp_path, parse(text)), "-O0").stderr.splitlines() == [
        "seeded input x [1]",
        "seeded input past_0 [2, 1], and 59 more of that shape",
    ]


def test_both_builds_of_verify_draw_the_same_random_numbers(tmp_path):
    text = """g (float[64] x) => (float[64] a, float[64] b, float[64] coins) {
        a = RandomUniformLike(x) b = RandomNormal <shape = [64]> () coins = Bernoulli(a)
    }"""
    assert dnnc("verify", saved(tmp_path, parse(text))).stdout.count(": ok ") == 3


def test_colour_and_progress_appear_only_on_a_terminal(tmp_path):
    command = [DNNC, MODEL, "-o", tmp_path]
    piped = run(*command, env=os.environ | {"TERM": "xterm"})
    assert piped.stderr == ""
    assert ESCAPE not in piped.stdout

    shown = on_terminal(*command)
    progress, summary = shown.rsplit(f"\r{ESCAPE}K", 1)
    assert "compiling" in progress
    assert "\n" not in progress
    colour = re.compile(r"\x1b\[[\d;]*m")
    assert colour.search(summary)
    assert colour.sub("", summary).splitlines() == piped.stdout.splitlines()

    assert not colour.search(on_terminal(*command, NO_COLOR="1"))
    assert ESCAPE not in on_terminal(*command, TERM="dumb")


def test_the_summary_tells_what_to_type(tmp_path):
    summary = dnnc(MODEL, "-o", "it's here", cwd=tmp_path).stdout
    assert re.match(r"10 nodes became \d+ kernels? .*\nweights: .*kB.*\nworkspace: ", summary)
    advice = summary.split("next: ")[1]
    planned = run("bash", "-ec", advice, cwd=tmp_path, env=os.environ | {"MAKEFLAGS": "-n"}).stdout
    assert "rcs libmodel.a" in planned
    assert "./model_bench" in planned


def test_the_man_page_and_the_manual_name_every_command_and_flag(tmp_path):
    page = run("groff", "-man", "-ww", "-Tascii", "-P-cbou", input=dnnc("print", "man").stdout)
    assert page.stderr == ""
    manual = (ROOT / "docs/command-line.md").read_text()
    for name in [*flags_in(dnnc("--help").stdout), *(f"dnnc {it}" for it in commands())]:
        assert re.search(rf"^ +{name}\b", page.stdout, re.MULTILINE), name
        assert re.search(rf"`{name}[ `]", manual), name


# What is typed before a tab, and the line after it.
COMPLETIONS = {
    "ver": "verify",
    "--amal": "--amalgamate",
    "ne": "net.onnx",
    "net.onnx -t o": "net.onnx -t opencl",
    "run ne": "run net.onnx",
    "run net.onnx --save-f": "run net.onnx --save-format",
    "run net.onnx --save-format=p": "run net.onnx --save-format=pb",
    "run net.onnx --data ca": "run net.onnx --data cases",
    "run net.onnx -i x=net.t": "run net.onnx -i x=net.txt",
    "run net.onnx --prof": "run net.onnx --prof",
    "bench net.onnx --prof": "bench net.onnx --profile",
    "bench net.onnx --dump fu": "bench net.onnx --dump fuse",
    "print z": "print zsh",
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "cases").mkdir()
    for name in "net.onnx", "net.txt", "cat.npy":
        (tmp_path / name).touch()
    return tmp_path


@pytest.mark.parametrize(
    ("shell", "set_up"), [("bash --norc", ""), ("zsh -f", "autoload compinit; compinit -uD; ")]
)
def test_completion_by_the_tab_key(shell, set_up, folder):
    (folder / "script").write_text(dnnc("print", shell.split()[0]).stdout)
    lines = [f'{set_up}source ./script; dnnc() {{ echo "$*" >>log; }}']
    lines += [f"dnnc {typed}\t" for typed in COMPLETIONS]
    on_terminal(*shell.split(), typed="\n".join([*lines, "exit\n"]), cwd=folder, HOME=str(folder))
    completed = [line.rstrip("/=") for line in (folder / "log").read_text().splitlines()]
    assert completed == list(COMPLETIONS.values())


def test_completion_in_fish(folder):
    (folder / "script").write_text(dnnc("print", "fish").stdout)
    questions = "".join(f"; complete -C 'dnnc {typed}'; echo ===" for typed in COMPLETIONS)
    command = ["fish", "--no-config", "-c", f"function dnnc; end; source script{questions}"]
    answers = run(*command, cwd=folder, env=os.environ | {"HOME": str(folder)}).stdout
    for (typed, expected), answer in zip(COMPLETIONS.items(), answers.split("===\n"), strict=False):
        offers = [line.split("\t")[0].rstrip("/") for line in answer.splitlines()]
        assert offers[:1] == ([] if typed == expected else expected.split()[-1:]), typed
