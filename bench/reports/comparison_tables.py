"""The comparison's tables."""

from collections.abc import Iterator, Sequence

from bench.reports.markdown import figure, table
from bench.runtimes.peers import TITLES, baseline_title
from bench.timing.comparison import Row, Summary
from bench.timing.race import Result

_KEY = ("Model", "Batch", "Threads")

_FOOTPRINT_COLUMNS = (
    ("First result, ms", "first_result_ms", 1),
    ("with Python", "first_result_with_python_ms", 1),
    ("Peak MB", "peak_bytes", 1e6),
    ("with Python", "peak_with_python_bytes", 1e6),
    ("Deployed MB", "deployed_bytes", 1e6),
    ("dnnc, s", "dnnc_seconds", 1),
    ("cc, s", "cc_seconds", 1),
)

_FOOTPRINT_NOTE = """\
dnnc's figures are those of a whole C process. A peer's leave out Python's start and its imports,
the runtime's own included; "with Python" counts them. Deployed are the model and the runtime's
shared libraries.
"""


def runtimes_in(rows: Sequence[Row]) -> list[str]:
    return [name for name in TITLES if any(name in row.runtimes for row in rows)]


def details(rows: Sequence[Row]) -> str:
    header = [*_KEY, "Runtime", "Median ms", "p99 ms", "Spread", "Runs", "Samples/s", "Error"]
    lines = [
        [
            *key,
            figure(result.latency.median_ms),
            figure(result.latency.p99_ms),
            f"{result.latency.spread:.1%}",
            result.latency.runs,
            figure(result.samples_per_second),
            f"{result.error:.1e}",
        ]
        for key, result in _results(rows)
        if result.latency
    ]
    text = f"## Latency, throughput and precision\n\n{table(header, lines)}\n"
    footprints = [
        [*key, *(figure(result.footprint.get(name), unit) for _, name, unit in _FOOTPRINT_COLUMNS)]
        for key, result in _results(rows)
        if result.footprint
    ]
    if footprints:
        header = [*_KEY, "Runtime", *(title for title, _, _ in _FOOTPRINT_COLUMNS)]
        text += f"## Start, memory and size\n\n{table(header, footprints)}\n{_FOOTPRINT_NOTE}\n"
    return text


def overview(rows: Sequence[Row], summaries: Sequence[Summary]) -> str:
    names = runtimes_in(rows)
    lines = [
        [
            row.model,
            row.batch,
            row.threads,
            *(_median(row.runtimes.get(name)) for name in names),
            f"{row.speedup:.2f}x" if row.speedup else "",
        ]
        for row in sorted(rows, key=lambda row: (row.batch, row.threads))
    ]
    header = [*_KEY, *(TITLES[name] for name in names), "Speed-up"]
    text = f"## Median latency, ms\n\n{table(header, lines)}"
    if summaries:
        header = ["Batch", "Threads", "Models", "Geometric mean", "Lowest", "On"]
        lines = [
            [
                s.batch,
                s.threads,
                s.models,
                f"{s.geometric_mean:.2f}x",
                f"{s.lowest:.2f}x",
                s.lowest_model,
            ]
            for s in summaries
        ]
        text += f"\n## Speed-up over {baseline_title(names)}\n\n{table(header, lines)}"
    failures = [
        f"- {title} on {model}, batch {batch}, threads {threads}: {result.failure}\n"
        for (model, batch, threads, title), result in _results(rows)
        if result.failure
    ]
    return text + ("\n## Not timed\n\n" + "".join(failures) if failures else "")


def _results(rows: Sequence[Row]) -> Iterator[tuple[tuple[str, int, int, str], Result]]:
    for row in rows:
        for name, result in row.runtimes.items():
            yield (row.model, row.batch, row.threads, TITLES[name]), result


def _median(result: Result | None) -> str:
    if result is None:
        return ""
    return figure(result.latency.median_ms) if result.latency else "failed"
