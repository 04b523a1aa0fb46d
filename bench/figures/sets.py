"""The view of bundles for several instruction sets, and of updatable ones."""

from bench.reports.markdown import figure, table
from bench.reports.record import Record


def sets(record: Record) -> str:
    """For `sets`."""
    costs, old = [], []
    for row in record["results"]:
        ms = {title: it["latency"]["median_ms"] for title, it in row["results"].items()}
        weights = dict(row["weights_bytes"])
        shared = weights.pop("x86")
        times = [f"{ms[title] / ms['alone']:.3f}x" for title in ("x86", "updatable")]
        costs.append(
            [row["model"], figure(ms["alone"]), *times, f"{shared / max(weights.values()):.3f}x"]
        )
        speedup = f"{ms['onnxruntime'] / ms['sse2']:.2f}x"
        old.append([row["model"], figure(ms["sse2"]), figure(ms["onnxruntime"]), speedup])
    header = [
        "Model",
        f"`--isa {record['results'][0]['isa']}`, ms",
        "Time with `--isa x86`",
        "Time with `--updatable`",
        "Weights of `x86` over the largest set's",
    ]
    return (
        f"{table(header, costs)}\nWithout AVX:\n\n"
        f"{table(['Model', 'dnnc `sse2`, ms', 'ONNX Runtime, ms', 'Speed-up'], old)}"
    )
