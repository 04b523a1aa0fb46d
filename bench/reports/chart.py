"""Draws each runtime's speed relative to the baseline, with one panel per thread count."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from bench.reports.record import Record
from bench.runtimes.peers import TITLES, baseline_title

BAR_COLOUR = "#8dbbe8"
MARKS = {
    "onnxruntime": ("o", "#222222"),
    "openvino": ("D", "#d9730d"),
    "ncnn": ("p", "#1f5fa8"),
    "xnnpack": ("*", "#6a3d9a"),
    "openvino_default": ("x", "#d9730d"),
    "ncnn_default": ("+", "#1f5fa8"),
    "pytorch": ("^", "#b0306a"),
    "tensorflow": ("s", "#2a7f4f"),
    "cpu_target": ("P", "#1f5fa8"),
    "other_schedules": ("X", "#777777"),
    "clblast": ("v", "#6a3d9a"),
    "onnxruntime_cuda": ("h", "#222222"),
    "openvino_gpu": ("d", "#d9730d"),
    "pytorch_cuda": (">", "#b0306a"),
}
# The salt keeps the SVG's identifiers the same from run to run.
STYLE: Any = {
    "font.size": 9,
    "svg.fonttype": "none",
    "svg.hashsalt": "dnnc",
    "text.parse_math": False,
}


def draw_chart(record: Record, machine: str, paths: Sequence[Path]) -> None:
    """Shows the smallest batch of a comparison. Each path's suffix gives its format."""
    batch = record["summary"][0]["batch"]
    summaries = [summary for summary in record["summary"] if summary["batch"] == batch]
    rows = [row for row in record["results"] if row["batch"] == batch and row["speedup"]]
    models = list(dict.fromkeys(row["model"] for row in rows))
    baseline = baseline_title({name for row in rows for name in row["runtimes"]})
    with matplotlib.rc_context(STYLE):
        size = (max(6.5, 1.4 + 3.2 * len(summaries)), 1.4 + 0.23 * len(models))
        figure = Figure(size, layout="constrained")
        (panels,) = figure.subplots(1, len(summaries), sharex=True, sharey=True, squeeze=False)
        legend: dict[str, Any] = {}
        for panel, summary in zip(panels, summaries, strict=True):
            count = summary["threads"]
            _draw_panel(panel, [row for row in rows if row["threads"] == count], models)
            threads = f"{count} thread{'s' if count > 1 else ''}"
            title = f"{threads}: geometric mean {summary['geometric_mean']:.2f}x"
            panel.set_title(title, loc="left", fontsize=9, fontweight="bold")
            handles, labels = panel.get_legend_handles_labels()
            legend.update(zip(labels, handles, strict=True))
        panels[0].set_yticks(range(len(models)), models)
        panels[0].set_ylim(len(models) - 0.5, -0.5)
        titles = [title for title in TITLES.values() if title in legend]
        handles = [legend[title] for title in titles]
        figure.legend(handles, titles, loc="outside lower center", ncols=5, frameon=False)
        figure.suptitle(
            f"Speed relative to {baseline}; higher is better\nBatch {batch}, {machine}",
            fontsize=10,
        )
        for path in paths:
            figure.savefig(path, dpi=130, metadata={"Date": None} if path.suffix == ".svg" else {})


def _draw_panel(panel: Any, rows: Sequence[Record], models: Sequence[str]) -> None:
    for row in rows:
        speedup = row["speedup"]
        latencies = {name: result["latency"] for name, result in row["runtimes"].items()}
        medians = {name: latency["median_ms"] for name, latency in latencies.items() if latency}
        baseline = speedup * medians.pop("dnnc")
        speeds = {name: baseline / median for name, median in medians.items()}
        y = models.index(row["model"])
        panel.barh(y, speedup, 0.7, color=BAR_COLOUR, label=TITLES["dnnc"])
        for name, speed in speeds.items():
            marker, colour = MARKS[name]
            panel.plot(speed, y, marker, color=colour, markersize=4, label=TITLES[name])
        end = max(speedup, *speeds.values())
        panel.annotate(f"{speedup:.2f}x", (end, y), (5, 0), textcoords="offset points", va="center")
    panel.axvline(1, color="#555555", linewidth=0.8, zorder=1.5)
    panel.margins(x=0.18)
    panel.spines[["top", "right", "left"]].set_visible(False)
    panel.tick_params(axis="y", length=0)
