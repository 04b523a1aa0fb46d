"""The view of the packages that run unchanged."""

from bench.reports.markdown import figure, table
from bench.reports.record import Record


def packages(record: Record) -> str:
    """For `packages`."""
    results = record["results"]
    calls = [
        [
            f"{it['package']} {it['version']}",
            it["task"],
            "" if it["error"] is None else f"{it['error']:.1e}",
            figure(it["onnxruntime_ms"]),
            figure(it["dnnc_ms"]),
            f"{1 / it['ratio']['median']:.2f}x",
        ]
        for it in results
    ]
    starts = [
        [
            it["package"],
            *(figure(it["first_result_s"][k]) for k in ("onnxruntime", "dnnc", "build")),
        ]
        for it in results
    ]
    header = ["Package", "One call", "Error", "ONNX Runtime, ms", "dnnc, ms", "Speed-up"]
    return (
        f"{table(header, calls)}"
        "\nSeconds from the package's import to its first result:\n\n"
        f"{table(['Package', 'ONNX Runtime', 'dnnc, once built', 'dnnc, building'], starts)}"
    )
