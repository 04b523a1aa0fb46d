"""Builds models with two dnnc programs, and tells whether the new one made any slower.

The two builds of a model take turns, in rounds that go through all the models. Builds and times are
kept in the output folder: the same command goes on where it was stopped, and more --rounds add to
those that were timed. The exit status is 1 if a model fails or has lost accuracy. Times do not
affect it.
"""

import argparse
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from bench import BenchmarkError
from bench.figures.views import versus
from bench.host.environment import find_program
from bench.reports.record import Record, write_json
from bench.timing.duel import SIDES, Duel
from bench.timing.ratio import Ratio
from bench.workloads.cases import make_missing, model_file
from models import ZOO
from models.cases.folder import MODEL_FILE
from models.command_line import UsageError, progress
from models.networks.catalog import NETWORKS
from models.networks.quantized import DEFAULT_NAMES, ensure_quantized

QUANTIZED = {f"{name}_int8": name for name in DEFAULT_NAMES}
ZOO_NAMES = (*NETWORKS, *QUANTIZED)


def find_models(given: Sequence[str]) -> dict[str, Path]:
    models: dict[str, Path] = {}
    for text in given or ZOO_NAMES:
        if text not in ZOO_NAMES and not Path(text).exists():
            raise UsageError(f"{text} is neither a file nor one of {', '.join(ZOO_NAMES)}")
        name, model = model_file(ZOO / text / MODEL_FILE if text in ZOO_NAMES else Path(text))
        if models.setdefault(name, model) != model:
            raise UsageError(f"{models[name]} and {model} would both be called {name}")
    return models


def make_zoo(names: Sequence[str]) -> None:
    missing = [name for name in names if name in ZOO_NAMES and not (ZOO / name).exists()]
    make_missing(list(dict.fromkeys(QUANTIZED.get(name, name) for name in missing)), [1])
    for name in missing:
        if name in QUANTIZED:
            ensure_quantized(QUANTIZED[name])


def open_duel(
    name: str, model: Path, programs: Mapping[str, Path], options: argparse.Namespace
) -> Duel:
    folder = options.out / "versus" / name
    duel = Duel.load(folder)
    is_fresh = duel and duel.is_built_from(model, programs, options.dnnc_flags)
    if not is_fresh and options.stage in (None, "build"):
        progress(f"building {name}")
        duel = Duel.build(folder, model, programs, options.dnnc_flags)
    elif not duel:
        raise BenchmarkError("it has not been built; run --stage build")
    elif not is_fresh:
        progress(f"{name}: a dnnc, the model or the flags have changed; using the earlier builds")
    duel.check_accuracy(options.tolerance)
    if options.discard_times:
        duel.pairs.clear()
        duel.save()
    return duel


def time_rounds(duels: Mapping[str, Duel], options: argparse.Namespace) -> dict[str, str]:
    """Returns the failures. Whenever this is stopped, all models have had about as many rounds."""
    failures: dict[str, str] = {}
    for rounds in range(1, options.rounds + 1):
        progress(f"round {rounds} of {options.rounds}")
        for name, duel in duels.items():
            for threads in options.threads:
                if name not in failures and len(duel.pairs.get(threads, [])) < rounds:
                    try:
                        duel.take_turns(threads, options.turn_seconds)
                    except BenchmarkError as error:
                        failures[name] = str(error)
    return failures


def result_of(name: str, duel: Duel, threads: int) -> Record:
    pairs = duel.pairs[threads]
    old_ms, new_ms = map(statistics.median, zip(*pairs, strict=True))
    old, new = (duel.sides[side] for side in SIDES)
    return {
        "model": name,
        "threads": threads,
        "old_ms": old_ms,
        "new_ms": new_ms,
        "ratio": asdict(Ratio.of(pairs)),
        "old_error": old.error,
        "new_error": new.error,
        "same_bits": old.output_digest == new.output_digest,
        "pairs_ms": pairs,
    }


def report(duels: Mapping[str, Duel], thread_counts: Sequence[int]) -> Record:
    results, summary = [], []
    for threads in thread_counts:
        rows = [result_of(name, it, threads) for name, it in duels.items() if it.pairs.get(threads)]
        if rows:
            mean = statistics.geometric_mean(row["ratio"]["median"] for row in rows)
            summary.append({"threads": threads, "models": len(rows), "geometric_mean": mean})
        results += rows
    old, new = (
        ", ".join(sorted({duel.sides[side].commit or "unknown" for duel in duels.values()}))
        for side in SIDES
    )
    return {"commit": new, "old_commit": old, "summary": summary, "results": results}


def run(options: argparse.Namespace) -> bool:
    programs = {"old": find_program(options.old), "new": find_program(options.new)}
    models = find_models(options.names)
    if options.stage in (None, "build"):
        make_zoo(options.names or ZOO_NAMES)
    duels, failures = {}, {}
    for name, model in models.items():
        try:
            duels[name] = open_duel(name, model, programs, options)
        except (BenchmarkError, OSError) as error:
            failures[name] = str(error)
    if options.stage in (None, "time"):
        failures |= time_rounds(duels, options)
    for name, failure in failures.items():
        progress(f"{name} FAILED: {failure}")
    if options.stage != "build":
        options.out.mkdir(parents=True, exist_ok=True)
        results = report(duels, options.threads) | {"failures": failures}
        print(versus(write_json(options.out / "versus.json", programs["new"], results)), end="")
    return not failures
