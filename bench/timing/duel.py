"""One model as two dnnc programs build it, and the times of both.

A duel lives in a folder, and is saved after each step, so an interrupted one goes on later.
"""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from bench import BenchmarkError
from bench.host.deploy import build_key, cached_bundle
from bench.reports.record import commit_of
from bench.timing import driver
from bench.timing.accuracy import checked_error, digest
from bench.workloads.cases import file_cases

FORMAT = 1
SIDES = ("old", "new")
FEWEST_RUNS, MOST_RUNS = 2, 100_000


@dataclass(frozen=True)
class Side:
    key: str  # Of all that the build depends on.
    commit: str | None
    error: float  # Against the expected outputs.
    output_digest: str
    rough_ms: float  # Only decides how many runs the first turn has.


@dataclass
class Duel:
    folder: Path
    sides: dict[str, Side]
    # By thread count: each round's old and new median, in milliseconds.
    pairs: dict[int, list[list[float]]] = field(default_factory=dict)

    @staticmethod
    def load(folder: Path) -> "Duel | None":
        """Returns None if the folder holds no duel that this version can continue."""
        try:
            saved = json.loads((folder / "duel.json").read_text())
        except (FileNotFoundError, json.JSONDecodeError):
            return None
        if saved["format"] != FORMAT:
            return None
        sides = {name: Side(**side) for name, side in saved["sides"].items()}
        return Duel(folder, sides, {int(threads): it for threads, it in saved["pairs"].items()})

    @staticmethod
    def build(
        folder: Path, model: Path, programs: Mapping[str, Path], flags: Sequence[str]
    ) -> "Duel":
        """Builds and runs both sides. Any earlier times in the folder are dropped."""
        (folder / "duel.json").unlink(missing_ok=True)
        case = next(file_cases(model, batches=[1], dims={}))
        sides = {}
        for name, dnnc in programs.items():
            try:
                key = build_key(dnnc, model, flags)
                bundle = cached_bundle(dnnc, model, folder / name, flags, driver.PROGRAM)
                driver.write_inputs(bundle, case.inputs.values())
                outputs = driver.outputs(bundle)
                error = checked_error(outputs, case.expected, math.inf)
                rough_ms = driver.median_ms(bundle, threads=1, runs=1)
            except BenchmarkError as failure:
                raise BenchmarkError(f"with the {name} dnnc: {failure}") from None
            sides[name] = Side(key, commit_of(dnnc), error, digest(outputs), rough_ms)
        duel = Duel(folder, sides)
        duel.save()
        return duel

    def is_built_from(
        self, model: Path, programs: Mapping[str, Path], flags: Sequence[str]
    ) -> bool:
        return all(self.sides[it].key == build_key(programs[it], model, flags) for it in SIDES)

    def check_accuracy(self, tolerance: float) -> None:
        """A quantised model may exceed the tolerance in any build, so the old error counts too."""
        old, new = (self.sides[name].error for name in SIDES)
        if new > max(tolerance, 2 * old):
            raise BenchmarkError(f"wrong output: the error was {old:.2g}, and is now {new:.2g}")

    def take_turns(self, threads: int, seconds: float) -> None:
        """Times each side for about `seconds`. They swap places from one round to the next."""
        pairs = self.pairs.setdefault(threads, [])
        last_ms = min(pairs[-1]) if pairs else min(side.rough_ms for side in self.sides.values())
        runs = max(FEWEST_RUNS, min(round(1e3 * seconds / last_ms), MOST_RUNS))
        order = SIDES[::-1] if len(pairs) % 2 else SIDES
        medians = {name: driver.median_ms(self.folder / name, threads, runs) for name in order}
        pairs.append([medians[name] for name in SIDES])
        self.save()

    def save(self) -> None:
        sides = {name: asdict(side) for name, side in self.sides.items()}
        partial = self.folder / "duel.json.partial"
        partial.write_text(json.dumps({"format": FORMAT, "sides": sides, "pairs": self.pairs}))
        partial.replace(self.folder / "duel.json")
