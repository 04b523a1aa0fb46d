"""Puts dnnc in the place of ONNX Runtime, for this process and for those that it starts.

The folder `_path` holds a module `onnxruntime` and that distribution's metadata. With it first on
the path, imports and version checks find them whether or not the real package is installed.
"""

import hashlib
import os
import shlex
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from dnnc._build import digest, file_digest
from dnnc._builds import Builds
from dnnc._program import Settings
from dnnc.errors import CompileError, Error, InvalidArgument

SAVE, LOAD, FLAGS = "DNNC_SAVE_SESSIONS", "DNNC_LOAD_SESSIONS", "DNNC_SESSION_FLAGS"


def install(
    *,
    save: str | os.PathLike[str] | None = None,
    load: str | os.PathLike[str] | None = None,
    flags: Sequence[str] = (),
) -> None:
    """Makes `import onnxruntime` give `dnnc.onnxruntime`.

    Args:
        save: A folder in which every session's build is also saved.
        load: Such a folder, from which all builds are taken. No compiler is then needed.
        flags: Compile options for every session, such as `["--isa", "x86"]`.
    """
    imported = sys.modules.get("onnxruntime")
    if imported and imported is not sys.modules["dnnc.onnxruntime"]:
        raise Error("ONNX Runtime is already imported; call install() before whatever imports it")
    if isinstance(flags, str):
        raise TypeError("flags must be a list of words, not one string")
    if load and (save or flags):
        raise InvalidArgument("loaded sessions are built already, so `load` takes no save or flags")
    if load and not os.path.isdir(load):
        raise InvalidArgument(f"there is no folder '{load}' to load sessions from")
    if save or load:
        os.environ.pop(LOAD if save else SAVE, None)
    for variable, folder in (SAVE, save), (LOAD, load):
        if folder:
            os.environ[variable] = os.path.abspath(folder)
    if flags:
        os.environ[FLAGS] = shlex.join(flags)

    path = str(Path(__file__).with_name("_path"))
    sys.path[:] = [path, *(it for it in sys.path if it != path)]
    others = [it for it in os.environ.get("PYTHONPATH", "").split(os.pathsep) if it and it != path]
    os.environ["PYTHONPATH"] = os.pathsep.join([path, *others])


def _folder_name(settings: Settings, declared: Any) -> str:
    """It depends on the model's contents and on the program's options, but on no path."""
    model = settings.model
    if isinstance(model, bytes):
        contents = [hashlib.sha256(model).digest()]
    else:
        files = [model, *(model.parent / name for name in declared["data_files"])]
        contents = [file_digest(path) for path in files if path.is_file()]
    return digest(contents, list(settings.flags))


def builds_for(settings: Settings, declared: Any) -> Builds:
    """The builds of a session, from where `install` has said that they are to come."""
    if load := os.environ.get(LOAD):
        folder = Path(load, _folder_name(settings, declared))
        if not folder.is_dir():
            model = f"'{settings.model}'" if isinstance(settings.model, Path) else "this model"
            raise CompileError(
                f"'{load}' has no session for {model} with these options; "
                "run the program with --save to add it"
            )
        return Builds(replace(settings, model=folder))
    save = os.environ.get(SAVE)
    archive = Path(save, _folder_name(settings, declared)) if save else None
    flags = [*settings.flags, *shlex.split(os.environ.get(FLAGS, ""))]
    return Builds(replace(settings, flags=flags), archive)
