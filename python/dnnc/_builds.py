"""The builds of one model. A default is compiled in, so a run that feeds it needs a build of its
own; so does each rank of an input that declares none. Each is made when a run first needs it."""

import shutil
import threading
from functools import cached_property
from pathlib import Path
from typing import Any

from dnnc._build import Build, build, cache_folder, inspect
from dnnc._program import Program, Settings, load, open_library
from dnnc._saved import Variant, add_build, read_declared, replace_session, saved_library
from dnnc.errors import CompileError


class Builds:
    """`settings.model` may be the folder of a saved session. If `archive` is given, every build is
    also saved to that folder."""

    def __init__(self, settings: Settings, archive: Path | None = None) -> None:
        self._settings = settings
        self._archive = archive
        model = settings.model
        self.folder = model if isinstance(model, Path) and model.is_dir() else None
        if self.folder:
            self.declared = read_declared(self.folder)
        self._programs: dict[Variant, Program] = {}
        self._contents: str | None = None
        self._building = threading.Lock()

    @cached_property
    def declared(self) -> Any:
        """As `dnnc inspect` reports it. Few sessions need it, so dnnc is asked only then."""
        return inspect(self._settings.model)

    def get(self, variant: Variant = ()) -> Program:
        if program := self._programs.get(variant):
            return program
        with self._building:
            if variant not in self._programs:
                self._programs[variant] = self._load(variant)
            return self._programs[variant]

    def save(self, folder: Path) -> None:
        def write(new: Path) -> None:
            if self.folder:
                shutil.copytree(self.folder, new)
                return
            for variant in list(self._programs):
                self._copy(variant, new)

        replace_session(folder, write)

    def _load(self, variant: Variant) -> Program:
        if self.folder:
            model = open_library(saved_library(self.folder, variant), self._settings)
        else:
            built, model = load(self._settings, variant)
            self._expect_same_files(built)
        if self._archive:
            self._copy(variant, self._archive)
        return Program(model, self._settings)

    def _expect_same_files(self, built: Build) -> None:
        self._contents = self._contents or built.contents
        if built.contents != self._contents:
            raise CompileError("the model's files have changed since the session was made")

    def _copy(self, variant: Variant, folder: Path) -> None:
        """A loaded build may have left the cache since, and is then made again."""
        with cache_folder() as cache:
            built = build(self._settings.model, [*self._settings.flags, *variant], cache)
            self._expect_same_files(built)
            add_build(folder, self.declared, variant, built.library)
