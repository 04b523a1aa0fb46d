"""Runs the commands of the README's first screen and of the tutorial, as they are written."""

import os
import re
import shutil

import pytest
from support import ROOT, run

# The tests' own set-up installs packages; here it is only checked that it covered these.
SUDO = 'sudo() { [[ "$1 $2" == "apt install" ]] && dpkg-query --status "${@:3}" >/dev/null; }'


def script_of(page):
    """`sh` blocks are run, and a block that follows "`NAME`:" is saved under that name."""
    script = []
    for name, language, text in re.findall(r"(?:`(\S+)`:\n\n)?```(\w+)\n(.*?)```", page, re.DOTALL):
        if language == "sh":
            # bash -e overlooks a failure before `&&`
            script += [text.replace(" && ", " || exit; ")]
        elif name:
            script += [f"cat >{name} <<'END'\n{text}END\n"]
    return "".join(script)


def not_sources(folder, names):
    if folder == str(ROOT / "models"):
        return set(names) - {"digits"}
    made = ("build", "dist", ".")
    return [name for name in names if folder == str(ROOT) and name.startswith(made)]


@pytest.mark.full  # the README's extra installs zig
def test_a_newcomer_gets_running(tmp_path):
    checkout = tmp_path / "checkout"
    shutil.copytree(ROOT, checkout, ignore=not_sources)
    environment = {key: value for key, value in os.environ.items() if key != "DNNC"}
    environment |= {"HOME": str(tmp_path), "CFLAGS": "-O0"}  # which builds dnnc sooner

    def follow(script):
        return run("bash", "-ec", f"{SUDO}\n{script}", cwd=checkout, env=environment).stdout

    # A wheel for this machine alone stands in for that of scripts/build-wheel.
    follow("python3 -m venv ~/maker && ~/maker/bin/pip wheel --no-deps --wheel-dir dist .")
    first_screen = (ROOT / "README.md").read_text().split("\n## ")[0]
    assert "at index 7" in follow(script_of(first_screen))

    # The tutorial leaves the checkout in its first block, and needs nothing from it afterwards.
    tutorial = (ROOT / "docs/getting-started.md").read_text()
    leaving, rest = tutorial.split("\n## ", 1)
    shown = follow(
        f". ~/.venvs/dnnc/bin/activate\n{script_of(leaving)}rm -r ~/checkout\n{script_of(rest)}"
    )
    assert shown.count("It is a 7") == 5  # by hand, CMake, Meson, and Python on both targets
