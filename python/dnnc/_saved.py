"""A session that was built ahead, as a folder that loads without a compiler or the model's file.

session.json    the format, the platform, and what the model declares
build-KEY/      a library and its weights, for each variant; KEY is a digest of its flags
"""

import contextlib
import errno
import json
import platform
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dnnc._build import digest, intact_library
from dnnc.errors import CompileError, Error, InvalidArgument

FORMAT = 1
MANIFEST = "session.json"
BUILD_PREFIX = "build-"
DECLARED_FIELDS = ("ir_version", "inputs", "defaults", "outputs", "metadata", "data_files")

Variant = tuple[str, ...]
"""The flags that some runs need beyond the session's own, such as `--feed=NAME`."""


def _platform() -> str:
    return f"{platform.system()} on {platform.machine()}"


def _build_folder(folder: Path, variant: Variant) -> Path:
    return folder / f"{BUILD_PREFIX}{digest(*variant)[:16]}"


def read_declared(folder: Path) -> Any:
    """Also checks that this process can load the folder."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] != FORMAT:
            raise CompileError(
                f"'{folder}' was saved in format {manifest['format']}, but this dnnc reads "
                f"format {FORMAT}; save the session again"
            )
        if manifest["platform"] != _platform():
            raise CompileError(f"'{folder}' is for {manifest['platform']}, not {_platform()}")
        return {field: manifest["declared"][field] for field in DECLARED_FIELDS}
    except OSError as error:
        cause = error.strerror
    except (ValueError, TypeError, KeyError):
        cause = "it is damaged"
    raise CompileError(f"'{folder}' is a folder, but not a saved session: {MANIFEST}: {cause}")


def saved_library(folder: Path, variant: Variant) -> Path:
    build = _build_folder(folder, variant)
    if variant and not build.exists():
        raise CompileError(
            f"the saved session '{folder}' has no build for {' '.join(variant)}; "
            "make such a run before saving it"
        )
    library = intact_library(build)
    if not library:
        raise CompileError(f"the library in '{build}' is missing or damaged")
    return library


def _replace(path: Path, write: Callable[[Path], object]) -> None:
    """`write` makes the file or folder elsewhere, so that it appears whole or not at all."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".dnnc-") as temporary:
            new = Path(temporary, "new")
            write(new)
            # The workers of one program may all be saving the same build.
            if path.is_dir():
                with contextlib.suppress(FileNotFoundError):
                    path.rename(Path(temporary, "old"))
            try:
                new.replace(path)
            except OSError as error:
                if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                    raise
    except OSError as error:
        raise Error(f"cannot write '{path}': {error.strerror or error}") from None


def add_build(folder: Path, declared: Any, variant: Variant, library: Path) -> None:
    """Leaves the folder's other variants as they are."""
    fields = {field: declared[field] for field in DECLARED_FIELDS}
    manifest = json.dumps({"format": FORMAT, "platform": _platform(), "declared": fields})
    _replace(_build_folder(folder, variant), lambda new: shutil.copytree(library.parent, new))
    _replace(folder / MANIFEST, lambda new: new.write_text(manifest))


def replace_session(folder: Path, write: Callable[[Path], object]) -> None:
    """Replaces nothing but an empty folder or an earlier session."""
    if folder.exists():
        names = {it.name for it in folder.iterdir()} if folder.is_dir() else {folder.name}
        others = {name for name in names if not name.startswith(BUILD_PREFIX)}
        if names and (others != {MANIFEST} or not folder.is_dir()):
            raise InvalidArgument(f"'{folder}' exists, and is not just a saved session")
    _replace(folder.resolve(), write)
