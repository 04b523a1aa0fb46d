"""Turns a model into a shared library, in a cache that is keyed by content.

Which files a model refers to is known only once dnnc has read it. So a first key, of the model and
the options, names the list of those files, and a second, which adds their contents, names the
build. A build's folder appears whole and never changes, so processes may share the cache.
"""

import contextlib
import glob
import hashlib
import json
import os
import platform
import re
import shutil
import subprocess
import tempfile
import time
import uuid
from collections.abc import Iterator, Sequence
from importlib import resources
from pathlib import Path

from dnnc.errors import CompileError, InvalidArgument

NAME = "dnnc_python"
CACHE_FORMAT = 1
MOST_CACHED_BYTES = 4 << 30
SECONDS_IN_USE = 3600
COMPILER_VARIABLES = ("CC", "CFLAGS", "CPPFLAGS", "LDFLAGS")
BAD_USAGE = 2


def find_program() -> str:
    program = os.environ.get("DNNC") or str(resources.files("dnnc") / "dnnc")
    found = shutil.which(program)
    if not found:
        raise CompileError(f"the dnnc program '{program}' is missing or may not be run")
    return found


@contextlib.contextmanager
def cache_folder() -> Iterator[Path]:
    """Without a place for the cache, a build lasts only until it has been loaded."""
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    root = os.environ.get("DNNC_CACHE") or Path(caches, "dnnc")
    folder = Path(root, f"python-{CACHE_FORMAT}").absolute()
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if os.access(folder, os.W_OK):
        yield folder
    else:
        with tempfile.TemporaryDirectory(prefix="dnnc-") as temporary:
            yield Path(temporary)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode(errors="surrogateescape")).hexdigest()[:32]


def _file_digest(path: str | Path) -> bytes:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _processor() -> str:
    """It decides dnnc's default instruction set, and machines may share a home folder."""
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as lines:
        for line in lines:
            if line.startswith(("flags", "Features")):
                return line
    return platform.machine()


def _sources_in(depfile: Path) -> list[str]:
    """dnnc writes a path on each line after the first, with `?` for what Make cannot spell."""
    sources = []
    for line in os.fsdecode(depfile.read_bytes()).split("\n")[1:-1]:
        path = re.sub(r"[\\$](.)", r"\1", line[2:].removesuffix(" \\"))
        sources += sorted(glob.glob(path, include_hidden=True)) or [path]
    return sources


def _run(command: Sequence[str | Path], environment: dict[str, str]) -> tuple[int, str]:
    try:
        result = subprocess.run(
            command, env=environment, capture_output=True, text=True, errors="replace", check=False
        )
    except OSError as error:
        raise CompileError(f"cannot start '{command[0]}': {error.strerror}") from None
    return result.returncode, result.stderr.strip()


def _compile(model: Path, flags: Sequence[str], bundle: Path, depfile: Path) -> None:
    environment = {key: value for key, value in os.environ.items() if key != "MAKEFLAGS"}
    environment["CFLAGS"] = f"-O2 {environment.get('CFLAGS', '')}"
    status, log = _run(
        [find_program(), model, *flags, "--name", NAME, "-o", bundle, "--depfile", depfile],
        environment,
    )
    if status:
        kind = InvalidArgument if status == BAD_USAGE else CompileError
        raise kind(log.removeprefix("dnnc: ") or f"dnnc was stopped by signal {-status}")
    jobs = f"-j{min(os.cpu_count() or 1, 8)}"
    status, log = _run(["make", "-s", jobs, "-C", bundle, "shared"], environment)
    if status:
        raise CompileError(f"the C compiler failed:\n{log[:4000]}")
    for path in bundle.iterdir():
        if path.suffix not in (".so", ".weights"):
            path.unlink()


def _trim(cache: Path) -> None:
    """Removes the builds that were used longest ago. A loaded one lives on without its files."""
    with contextlib.suppress(OSError):  # another process is doing the same
        folders = [(path.stat().st_mtime, path) for path in cache.iterdir() if path.is_dir()]
        kept = 0
        for used, folder in sorted(folders, reverse=True):
            kept += sum(path.stat().st_size for path in folder.rglob("*"))
            if kept > MOST_CACHED_BYTES and used < time.time() - SECONDS_IN_USE:
                shutil.rmtree(folder)


def build(model: Path | bytes, flags: Sequence[str], cache: Path) -> Path:
    """Returns a folder in `cache` that holds libNAME.so and NAME.weights."""
    key = _digest(
        _file_digest(find_program()),
        model if isinstance(model, Path) else hashlib.sha256(model).digest(),
        list(flags),
        [os.environ.get(variable) for variable in COMPILER_VARIABLES],
        _processor(),
    )

    def folder_for(sources: Sequence[str]) -> Path:
        return cache / _digest(key, [(path, _file_digest(path)) for path in sources])

    listing = cache / f"{key}.json"
    with contextlib.suppress(OSError, ValueError):
        folder = folder_for(json.loads(listing.read_text()))
        if (folder / f"lib{NAME}.so").exists():
            os.utime(folder)
            return folder

    with tempfile.TemporaryDirectory(dir=cache, prefix="building-") as temporary:
        work = Path(temporary)
        started = work.stat().st_ctime_ns
        if isinstance(model, bytes):
            (work / "model.onnx").write_bytes(model)
        path = model if isinstance(model, Path) else work / "model.onnx"
        _compile(path, flags, work / "bundle", work / "sources.d")
        sources = [it for it in _sources_in(work / "sources.d") if Path(it).parent != work]
        folder = folder_for(sources)
        if any(os.stat(source).st_ctime_ns > started for source in sources):
            folder = cache / uuid.uuid4().hex  # it may be of other contents than were hashed
        try:
            (work / "bundle").rename(folder)
        except OSError:
            if not (folder / f"lib{NAME}.so").exists():  # or else another process was quicker
                shutil.rmtree(folder)
                (work / "bundle").rename(folder)
        (work / "sources.json").write_text(json.dumps(sources))
        (work / "sources.json").replace(listing)
    _trim(cache)
    return folder
