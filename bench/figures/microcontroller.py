"""The view of instructions, RAM and flash on a Cortex-M4."""

from bench.reports.markdown import figure, table
from bench.reports.record import Record


def microcontroller(record: Record) -> str:
    """For `microcontroller`."""
    rows = []
    for it in record["results"]:
        counts, products = it["instructions"], it["multiply_adds"]
        each = [f"{counts[kind] / n:.2f}" if n else "" for kind, n in products.items()]
        sizes = [figure(it[part], 1e3) for part in ("ram", "code", "weights")]
        total = figure(sum(counts.values()), 1e6)
        rows.append([it["model"], total, *each, f"{counts.get('soft_float', 0):,}", *sizes])
    titles = ["Million instructions", "For each dense multiply-add", "For each depthwise one"]
    return table(["Model", *titles, "In soft float", "RAM, kB", "Code, kB", "Weights, kB"], rows)
