"""Each view shows one result file, as Markdown.

A machine's speed drifts between runs, so a time that one view gives is not repeated by another:
the others show a ratio to it, measured in their own run.
"""

from collections.abc import Iterable
from typing import Any

from bench.reports.markdown import figure, table
from bench.reports.record import Record
from bench.runtimes.peers import TITLES

SOFTWARE = {
    "cc": "",
    "onnxruntime": "ONNX Runtime ",
    "openvino": "OpenVINO ",
    "torch": "PyTorch ",
    "tensorflow": "TensorFlow ",
    "tensorflow-cpu": "TensorFlow ",
}


def origin(record: Record) -> str:
    """The command, the machine and the commit that gave the figures."""
    versions = record.get("versions", {})
    software = [title + versions[name] for name, title in SOFTWARE.items() if name in versions]
    sentences = [f"Measured with dnnc {record['commit'] or 'of an unknown commit'}"]
    if record["processor"]:
        cores = f", {record['cores']} cores" if "cores" in record else ""
        sentences += [f"Processor: {record['processor']}{cores}"]
    if software:
        sentences += [f"Software: {', '.join(software)}"]
    command = f"```sh\n{record['command']}\n```\n\n" if record["command"] else ""
    return f"{command}{'. '.join(sentences)}. {record.get('note', '')}"


def latency(record: Record) -> str:
    """For `compare`: a table for each batch size, with the thread counts side by side."""
    rows = {(it["batch"], it["threads"], it["model"]): it for it in record["results"]}
    means = {(it["batch"], it["threads"]): it["geometric_mean"] for it in record["summary"]}
    runtimes = [name for name in TITLES if any(name in it["runtimes"] for it in rows.values())]
    tables = []
    for batch in _distinct(batch for batch, _, _ in rows):
        models = _distinct(model for size, _, model in rows if size == batch)
        header, lines = ["Model"], [[model] for model in [*models, "Geometric mean"]]
        for threads in _distinct(threads for _, threads, _ in rows):
            header += [f"dnnc, {_threads(threads)}", *map(TITLES.__getitem__, runtimes[1:])]
            header += ["Speed-up"]
            for model, line in zip(models, lines, strict=False):
                row = rows[batch, threads, model]
                line += [_median(row["runtimes"].get(name)) for name in runtimes]
                line += [_times(row["speedup"])]
            lines[-1] += [*[""] * len(runtimes), f"**{_times(means[batch, threads])}**"]
        tables.append(f"Median milliseconds at batch {batch}:\n\n{table(header, lines)}")
    return "\n".join(tables)


def footprint(record: Record) -> str:
    """For `compare` without --latency-only."""
    columns = {"first_result_ms": 1, "peak_bytes": 1e6, "deployed_bytes": 1e6}
    lines = [
        [row["model"], row["threads"], TITLES[name]]
        + [_whole(result["footprint"].get(key), unit) for key, unit in columns.items()]
        for row in record["results"]
        for name, result in row["runtimes"].items()
    ]
    return table(
        ["Model", "Threads", "Runtime", "First result, ms", "Peak MB", "Deployed MB"], lines
    )


def dynamic(record: Record) -> str:
    """Each form's time, relative to the first form of its model."""
    lines = []
    for model, by_threads in record["results"].items():
        for form in _first(by_threads):
            ratios = [_ms(it[form]) / _ms(_first(it)) for it in by_threads.values()]
            lines.append([model, form, *(f"{ratio:.2f}" for ratio in ratios)])
    return table(["Model", "Form", *(f"Time, {_threads(int(n))}" for n in by_threads)], lines)


def int8_latency(record: Record) -> str:
    """For `precision`, as are the next two."""
    runtimes = ["dnnc", "ONNX Runtime, exact", "ONNX Runtime, default", "OpenVINO"]
    lines = [
        [model, threads, *(_median(results[name]) for name in runtimes)]
        for model, contest in record["results"].items()
        for threads, results in contest["by_threads"].items()
    ]
    return table(["Model", "Threads", *runtimes], lines)


def int8_speedup(record: Record) -> str:
    summary = record["summary"]
    lines = [[threads, *map(_times, means.values())] for threads, means in summary.items()]
    return table(["Threads", *(f"Over {name}" for name in _first(summary))], lines)


def int8_error(record: Record) -> str:
    """Errors against ONNX Runtime's exact mode, and the size of dnnc's weights."""
    rows = []
    for model, contest in record["results"].items():
        results = _first(contest["by_threads"])
        row = {"Model": model}
        for name in "dnnc", "ONNX Runtime, default", "OpenVINO":
            if "error" in results.get(name, {}):
                row[f"Error of {name}"] = f"{results[name]['error']:.3f}"
        if "weights_share" in contest:
            row["dnnc's weights / the float32 file"] = f"{contest['weights_share']:.1%}"
        rows.append(row)
    return listed({"results": rows})


def decoding(record: Record) -> str:
    lines = []
    for contest in record["results"]:
        for runtime, it in contest["results"].items():
            share = it["bandwidth_share"]
            used = f"{share:.0%} of {figure(contest['bandwidth'], 1e9)}" if share else ""
            speeds = [figure(it["decode_rate"]), f"{it['decode_ratio']:.2f}", used]
            speeds += [figure(it["prefill_rate"]), f"{it['prefill_ratio']:.2f}"]
            lines.append(
                [contest["model"], contest["threads"], runtime, *speeds, it["same_tokens"]]
            )
    header = ["Model", "Threads", "Runtime", "Decode, tokens/s", "Ratio", "Bandwidth, GB/s"]
    return table([*header, "Prefill, tokens/s", "Ratio", "Same tokens"], lines)


def rounding_cost(record: Record) -> str:
    """For `decode` with rounded weights."""
    lines = [
        [contest["model"], runtime, f"{it['stored_bytes'] / 1e6:.1f}", f"{it['divergence']:.3g}"]
        for contest in record["results"]
        for runtime, it in contest["results"].items()
        if it.get("divergence") is not None
    ]
    return table(["Model", "Weights", "MB", "Mean KL divergence"], lines) if lines else ""


def opencl(record: Record) -> str:
    """For `compare -t opencl --peers cpu_target`."""
    lines = []
    for row in record["results"]:
        ours, cpu = row["runtimes"]["dnnc"], row["runtimes"]["cpu_target"]
        lines.append([row["model"], _median(ours), f"{_ms(ours) / _ms(cpu):.2f}"])
    return table(["Model", "Median ms", "Time relative to the CPU target"], lines)


def gpu_resources(record: Record) -> str:
    """The worst figures of any kernel of any model."""
    columns = {"registers": "Registers", "local_bytes": "Local memory, bytes"}
    columns |= {"spills": "Spills", "stack_bytes": "Stack frame, bytes"}
    lines = []
    for vendor, title in ("nvidia", "NVIDIA sm_80"), ("amd", "AMD gfx906"):
        if rows := [row for row in record["results"] if row["vendor"] == vendor]:
            lines.append([title, *(f"{max(row[key] for row in rows):,}" for key in columns)])
    return table(["For", *columns.values()], lines)


def occupancy(record: Record) -> str:
    """For each run, its floor on each profile, and its faults."""
    profiles = _distinct(row["profile"] for row in record["results"])
    lines = []
    for run in _distinct(row["run"] for row in record["results"]):
        rows = [row for row in record["results"] if row["run"] == run]
        faults = [f"{row['profile']}: {fault}" for row in rows for fault in row["faults"]]
        floors = [figure(row["floor_ms"]) for row in rows]
        lines.append([run, rows[0]["commands"], *floors, "; ".join(faults) or "None"])
    titles = [f"Estimated floor on a {profile}, ms" for profile in profiles]
    return table(["Run", f"Commands on a {profiles[0]}", *titles, "Faults"], lines)


def versus(record: Record) -> str:
    lines = []
    for row in record["results"]:
        ratio = row["ratio"]
        interval = "{:.3f} to {:.3f}".format(*ratio["interval"]) if ratio["interval"] else ""
        times = [figure(row["old_ms"]), figure(row["new_ms"]), f"{ratio['median']:.3f}", interval]
        bits = (
            "same" if row["same_bits"] else f"error {row['old_error']:.1e}, {row['new_error']:.1e}"
        )
        lines.append(
            [row["model"], row["threads"], len(row["pairs_ms"]), *times, ratio["verdict"], bits]
        )
    for it in record["summary"]:
        mean = f"{it['geometric_mean']:.3f}"
        lines.append(["Geometric mean", it["threads"], "", "", "", mean, "", "", ""])
    header = ["Model", "Threads", "Rounds", "Old, ms", "New, ms", "New / old", "90% interval"]
    text = f"Old commit: {record['old_commit']}. New commit: {record['commit']}.\n\n"
    return text + table([*header, "The new is", "Outputs, old and new"], lines)


def listed(record: Record) -> str:
    """For figures that no command writes as JSON: `results` is the rows, with titles as keys."""
    rows = record["results"]
    return table(list(rows[0]), [["" if it is None else it for it in row.values()] for row in rows])


def _distinct(values: Iterable[Any]) -> list[Any]:
    return list(dict.fromkeys(values))


def _first(mapping: Record) -> Any:
    return next(iter(mapping.values()))


def _threads(count: int) -> str:
    return "1 thread" if count == 1 else f"{count} threads"


def _ms(result: Record) -> float:
    return float(result["latency"]["median_ms"])


def _median(result: Record | None) -> str:
    if result is None:
        return ""
    return figure(_ms(result)) if result["latency"] else "failed"


def _times(speedup: float | None) -> str:
    return f"{speedup:.2f}x" if speedup else ""


def _whole(value: float | None, unit: float = 1) -> str:
    return "" if value is None else f"{value / unit:.0f}"
