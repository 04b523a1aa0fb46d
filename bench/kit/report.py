"""The report: one JSON file, which is also all that a later run needs to go on from."""

from __future__ import annotations

import json
import threading
from pathlib import Path
from typing import Any, Iterator, Sequence

from .tools import KIT, KitError, Record

FORMAT = 1
# What the summary shows of each stage's jobs. The report has the rest.
COLUMNS = {
    "peak": ("fp32_gflops", "fp16_gflops", "memory_gbytes_per_s", "launch_us"),
    "zoo": ("fp32_error", "fp16_error"),
    "profile": ("median_ms", "kernels_ms", "launches"),
    "race": ("dnnc_ms", "pytorch_ms", "speed"),
    "tune": ("untuned_ms", "tuned_ms", "candidates"),
}


def _rounded(text: str) -> float:
    return float(f"{float(text):.4g}")


class Report:
    def __init__(
        self, path: Path, machine: Record, is_quick: bool, private: Sequence[Path]
    ) -> None:
        """The folders in `private` are not named in it, since anyone may send it in."""
        self.path, self.private, self.lock = path, [KIT, *private, Path.home()], threading.Lock()
        kit = json.loads((KIT / "manifest.json").read_text())
        self.data: Record = {
            "format": FORMAT,
            "kit": kit,
            "quick": is_quick,
            **machine,
            "stages": {},
        }
        if not path.exists():
            return
        try:
            old = json.loads(path.read_text())
            is_same = self._identity(old) == self._identity(self.data)
            self.data["stages"] = dict(old["stages"])
        except (ValueError, KeyError, TypeError) as error:
            raise KitError(f"{path} is not a report of the kit; give another --report") from error
        if not is_same:
            raise KitError(f"{path} is of another kit, device or mode; give another --report")

    @staticmethod
    def _identity(data: Record) -> list[Any]:
        device = [data["device"][key] for key in ("name", "driver")]
        return [data["format"], data["kit"], data["quick"], device]

    def results(self, stage: str) -> Record:
        return dict(self.data["stages"].get(stage, {}))

    def add(self, stage: str, job: str, result: Record) -> None:
        with self.lock:
            self.data["stages"].setdefault(stage, {})[job] = result
            self.save()

    def save(self) -> None:
        text = json.dumps(json.loads(json.dumps(self.data), parse_float=_rounded), indent=1)
        for folder in self.private:
            if len(folder.parts) > 1:
                text = text.replace(json.dumps(f"{folder}/")[1:-1], ".../")
        draft = self.path.with_name(f".{self.path.name}.draft")
        draft.write_text(text + "\n")
        draft.replace(self.path)

    def failures(self) -> list[str]:
        return [
            f"{stage}: {job}: {result['failure'].strip()}"
            for stage, results in self.data["stages"].items()
            for job, result in results.items()
            if "failure" in result
        ]

    def summary(self) -> Iterator[str]:
        device = self.data["device"]
        yield f"{device['name']} ({device['platform']} {device['driver']})"
        if device["kind"] != "gpu":
            yield "This is not a GPU, and no time below is a GPU's."
        yield from self.data["notes"]
        for stage, results in self.data["stages"].items():
            failed = sum("failure" in it for it in results.values())
            skipped = sum("skipped" in it for it in results.values())
            passed = len(results) - failed - skipped
            yield f"\n{stage}: {passed} passed, {failed} failed, {skipped} skipped"
            for job, result in results.items():
                shown = [
                    f"{key} {result[key]:.3g}" for key in COLUMNS.get(stage, ()) if key in result
                ]
                if shown:
                    yield f"  {job:28} {', '.join(shown)}"
        yield from (f"\nFAILED {failure[:300]}" for failure in self.failures())
