"""Turns a model into a shared library, in a cache that is keyed by content.

Which files a model refers to is known only once dnnc has read it. So a first key, of the model and
the options, names the list of those files, and a second, which adds their contents, names the
build. A build's folder appears whole and never changes, so processes may share the cache.

Nothing in the cache is trusted. A library's name holds its digest, which is checked before it is
loaded, and the library checks its weights. Whatever is damaged or missing is built again.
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
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

from dnnc import _tools
from dnnc._progress import is_watched, run_watched
from dnnc.errors import CompileError, InvalidArgument

NAME = "dnnc_python"
CACHE_FORMAT = 1
ENTRY_FORMAT = 2  # part of each key, so that entries of an older format are never used
MOST_CACHED_BYTES = 4 << 30
SECONDS_IN_USE = 3600
COMPILER_VARIABLES = ("CC", "CFLAGS", "CPPFLAGS", "LDFLAGS")
BAD_USAGE = 2


@dataclass(frozen=True)
class Build:
    library: Path
    """NAME.weights lies beside it."""
    contents: str
    """A digest of the files that the model was read from."""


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


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode(errors="surrogateescape")).hexdigest()[:32]


def file_digest(path: str | Path) -> bytes:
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
    """dnnc writes a path on each line after the first. One that Make cannot spell is listed through
    a link beside the depfile, or else has `?` for such characters."""
    sources = []
    for line in os.fsdecode(depfile.read_bytes()).split("\n")[1:-1]:
        path = re.sub(r"[\\$](.)", r"\1", line[2:].removesuffix(" \\"))
        if path.startswith(f"{depfile}.link"):
            sources.append(os.readlink(path))
        elif os.path.exists(path):
            sources.append(path)
        else:
            pattern = glob.escape(path).replace("[?]", "?")
            sources += sorted(glob.glob(pattern, include_hidden=True)) or [path]
    return sources


def _run(command: Sequence[str | Path], title: str = "") -> subprocess.CompletedProcess[str]:
    """With a title, it shows its progress to whoever watches."""
    try:
        if title and is_watched():
            return run_watched(command, _tools.environment(), title)
        return subprocess.run(
            command,
            env=_tools.environment() | {"DNNC_PROGRESS": ""},
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
    except OSError as error:
        raise CompileError(f"cannot start '{command[0]}': {error.strerror}") from None


def _refusal(result: subprocess.CompletedProcess[str]) -> Exception:
    kind = InvalidArgument if result.returncode == BAD_USAGE else CompileError
    message = result.stderr.strip().removeprefix("dnnc: ")
    return kind(message or f"dnnc was stopped by signal {-result.returncode}")


def _as_file(model: Path | bytes, folder: Path) -> Path:
    if isinstance(model, Path):
        return model
    (folder / "model.onnx").write_bytes(model)
    return folder / "model.onnx"


def inspect(model: Path | bytes) -> Any:
    """What the file declares, as `dnnc inspect` reports it."""
    with tempfile.TemporaryDirectory(prefix="dnnc-") as temporary:
        path = _as_file(model, Path(temporary))
        result = _run([find_program(), "inspect", path, "--json", "--declared"])
    if result.returncode:
        raise _refusal(result)
    return json.loads(result.stdout)


def merge(model: Path | bytes, checkpoint: Path, output: Path, flags: Sequence[str]) -> None:
    """Writes the model with a checkpoint's parameters."""
    with tempfile.TemporaryDirectory(prefix="dnnc-") as temporary:
        path = _as_file(model, Path(temporary))
        result = _run(
            [find_program(), "merge", path, "--checkpoint", checkpoint, "-o", output, *flags]
        )
    if result.returncode:
        raise _refusal(result)


def _library_prefix(library: Path) -> str:
    return f"lib{NAME}.{file_digest(library).hex()[:32]}."


def intact_library(folder: Path) -> Path | None:
    with contextlib.suppress(OSError):
        for library in folder.glob("*.so"):
            if library.name.startswith(_library_prefix(library)):
                return library
    return None


def _compile(model: Path, flags: Sequence[str], bundle: Path, depfile: Path) -> None:
    products = ["--shared", "--name", NAME, "-o", str(bundle), "--depfile", str(depfile)]
    result = _run([find_program(), model, *flags, *products], title=ascii(model.name))
    if result.returncode:
        raise _refusal(result)
    for path in bundle.iterdir():
        if path.suffix not in (".so", ".weights"):
            path.unlink()
    # Each build gets a new name: for one that it knows, the loader returns what it loaded then.
    library = bundle / f"lib{NAME}.so"
    library.rename(bundle / f"{_library_prefix(library)}{uuid.uuid4().hex[:8]}.so")


def discard(path: Path) -> None:
    """Removes a file or a folder from the cache. Another process may be doing the same."""
    shutil.rmtree(path, ignore_errors=True)
    with contextlib.suppress(OSError):
        path.unlink()


def _publish(bundle: Path, folder: Path) -> Path:
    """Returns the library in `folder`, which is another process's if that was quicker."""
    for _ in range(3):
        with contextlib.suppress(OSError):
            bundle.rename(folder)
        if library := intact_library(folder):
            return library
        discard(folder)
    raise CompileError(f"cannot replace the damaged build '{folder}'; delete it")


def _trim(cache: Path) -> None:
    """Removes the builds that were used longest ago. A loaded one lives on without its files."""
    with contextlib.suppress(OSError):  # another process is doing the same
        folders = [(path.stat().st_mtime, path) for path in cache.iterdir() if path.is_dir()]
        kept = 0
        for used, folder in sorted(folders, reverse=True):
            kept += sum(path.stat().st_size for path in folder.rglob("*"))
            if kept > MOST_CACHED_BYTES and used < time.time() - SECONDS_IN_USE:
                shutil.rmtree(folder)


def _contents_of(sources: Sequence[str]) -> str:
    return digest([(path, file_digest(path)) for path in sorted(set(sources))])


def build(model: Path | bytes, flags: Sequence[str], cache: Path) -> Build:
    """Returns a build in `cache` whose library is intact."""
    key = digest(
        ENTRY_FORMAT,
        file_digest(find_program()),
        model if isinstance(model, Path) else hashlib.sha256(model).digest(),
        list(flags),
        [os.environ.get(variable) for variable in COMPILER_VARIABLES],
        _processor(),
    )
    listing = cache / f"{key}.json"
    with contextlib.suppress(OSError, ValueError, TypeError):
        contents = _contents_of([str(source) for source in json.loads(listing.read_text())])
        if library := intact_library(cache / digest(key, contents)):
            os.utime(library.parent)
            return Build(library, contents)

    with tempfile.TemporaryDirectory(dir=cache, prefix="building-") as temporary:
        work = Path(temporary)
        started = work.stat().st_ctime_ns
        _compile(_as_file(model, work), flags, work / "bundle", work / "sources.d")
        sources = [it for it in _sources_in(work / "sources.d") if Path(it).parent != work]
        contents = _contents_of(sources)
        if any(os.stat(source).st_ctime_ns > started for source in sources):
            contents = uuid.uuid4().hex  # the build may be of other contents than were hashed
        library = _publish(work / "bundle", cache / digest(key, contents))
        (work / "sources.json").write_text(json.dumps(sources))
        if listing.is_dir():
            discard(listing)
        (work / "sources.json").replace(listing)
    _trim(cache)
    return Build(library, contents)
