"""Builds hundreds of small bundles, without compiling the same source twice.

Most of such a bundle is the runtime, which is the same in all of them. So objects are kept under a
hash of their source and its headers, and a bundle's own Makefile builds only those that are new.
"""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from bench.host.environment import run

KEPT_FILES = ("libmodel.so", "model.weights")
_SETTINGS = ("CC", "CPPFLAGS", "CFLAGS", "LDFLAGS")
_INCLUDE = re.compile(rb'^#include "(\w+\.[ch])"', re.M)


def digest_of(*parts: bytes) -> str:
    """It also changes with the C compiler's settings."""
    settings = repr([os.environ.get(name) for name in _SETTINGS]).encode()
    return hashlib.sha256(b"\0".join([settings, *parts])).hexdigest()[:32]


def _source_key(source: Path) -> str:
    texts = {source: source.read_bytes()}
    waiting = [source]
    while waiting:
        for name in _INCLUDE.findall(texts[waiting.pop()]):
            header = source.with_name(name.decode())
            if header not in texts and header.exists():
                texts[header] = header.read_bytes()
                waiting.append(header)
    return digest_of(*texts.values())


def build_library(
    dnnc: Path, model: bytes, flags: Sequence[str], folder: Path, objects: Path
) -> None:
    """Leaves `KEPT_FILES` in the folder. `objects` is the cache, which builds may share at once."""
    with tempfile.TemporaryDirectory(dir=objects) as scratch:
        path, bundle = Path(scratch, "model.onnx"), Path(scratch, "bundle")
        path.write_bytes(model)
        run([dnnc, path, "--weights", "file", "--no-validate", "-o", bundle, *flags])
        entries = {
            source.with_suffix(".o"): objects / f"{_source_key(source)}.o"
            for source in bundle.glob("*.c")
        }
        for made, entry in entries.items():
            if entry.exists():
                shutil.copyfile(entry, made)
        run(["make", "shared"], bundle)
        for made, entry in entries.items():
            if made.exists():
                made.replace(entry)
        for name in KEPT_FILES:
            if (bundle / name).exists():
                (bundle / name).replace(folder / name)
