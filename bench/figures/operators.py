"""The view of the operator race."""

from statistics import geometric_mean

from bench.reports.markdown import figure, table
from bench.reports.record import Record

SHOWN = 12


def operators(record: Record) -> str:
    """For `operators`: the mean of each kind of build and size, and the worst cases."""
    results = sorted(record["results"], key=lambda result: result["speedup"])
    kinds: dict[str, list[float]] = {}
    for result in results:
        kind = ", ".join(result["name"].split(", ")[-2:])
        kinds.setdefault(kind, []).append(result["speedup"])
    kinds = dict(sorted(kinds.items(), reverse=True)) | {"all": [it["speedup"] for it in results]}
    means = [
        [kind, len(ratios), f"{geometric_mean(ratios):.2f}x", sum(it < 0.7 for it in ratios)]
        for kind, ratios in kinds.items()
    ]
    worst = [
        [it["name"], figure(it["dnnc_us"]), figure(it["onnxruntime_us"]), f"{it['speedup']:.2f}x"]
        for it in results[:SHOWN]
    ]
    failures = "".join(f"\n\nThe case `{name}` failed." for name in record["failures"])
    return (
        f"{table(['Sizes', 'Cases', 'Geometric mean of the speed-ups', 'Below 0.7x'], means)}\n"
        "The worst cases, in microseconds:\n\n"
        f"{table(['Case', 'dnnc', 'ONNX Runtime', 'Speed-up'], worst)}{failures}"
    )
