"""The view of the training benchmark."""

from statistics import geometric_mean

from bench.reports.markdown import figure, table
from bench.reports.record import Record

TITLES = {"dnnc": "dnnc", "eager": "PyTorch", "compile": "torch.compile", "keras": "Keras"}
PYTORCH_MODES = ("eager", "compile")


def _ms(result: Record | None) -> float | None:
    return result["latency"]["median_ms"] if result and result["latency"] else None


def _megabytes(result: Record | None) -> str:
    return (
        f"{result['footprint']['peak_bytes'] / 1e6:.0f}" if result and result["footprint"] else ""
    )


def training(record: Record) -> str:
    """For `train`: the time of a step, and the peak of memory beyond what the imports took."""
    times, memory, speedups = [], [], []
    for model, by_threads in record["results"].items():
        for threads, results in by_threads.items():
            own = _ms(results["dnnc"])
            rivals = [ms for name in PYTORCH_MODES if (ms := _ms(results.get(name)))]
            speedup = [min(rivals) / own] if own and rivals else []
            speedups += speedup
            cells = [
                "failed"
                if name in results and results[name]["failure"]
                else figure(_ms(results.get(name)))
                for name in TITLES
            ]
            times.append([model, threads, *cells, "".join(f"{it:.2f}x" for it in speedup)])
            memory.append([model, threads, *(_megabytes(results.get(name)) for name in TITLES)])
    if speedups:
        times.append(
            ["Geometric mean", *[""] * (len(TITLES) + 1), f"{geometric_mean(speedups):.2f}x"]
        )
    header = ["Model", "Threads", *TITLES.values()]
    return (
        "One step, in milliseconds:\n\n"
        f"{table([*header, 'dnnc over the faster PyTorch'], times)}\n"
        "The peak of memory, in MB, beyond what importing the runtime takes:\n\n"
        f"{table(header, memory)}"
    )
