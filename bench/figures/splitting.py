"""The view of split models."""

from bench.reports.markdown import figure, table
from bench.reports.record import Record


def splitting(record: Record) -> str:
    """For `split`."""
    parts = [view(record[key]) for key, view in _VIEWS.items() if key in record]
    return "\n\n".join(it.strip() for it in parts) + "\n"


def _decoder(result: Record) -> str:
    whole = result["whole_bytes"]
    rows = [["Whole", figure(whole, 1e6), ""]] + [
        [f"Split, process {rank}", figure(size, 1e6), f"{size / whole:.0%}"]
        for rank, size in enumerate(result["part_bytes"])
    ]
    return (
        f"{result['model']} generates {result['tokens']} greedy tokens, of which the split build "
        f"gives the first {result['same_tokens']} alike.\n\n"
        f"{table(['Build', 'Peak resident MB', 'Of the whole'], rows)}"
    )


def _loop(result: Record) -> str:
    rows = [
        [
            it["name"],
            *(figure(it["ms"][way]) for way in ("whole", "split", "threads")),
            f"{it['ms']['whole'] / it['ms']['split']:.2f}x",
        ]
        for it in result["timings"]
    ]
    titles = ["Work", "Whole, 1 thread", "2 processes of 1 thread", "Whole, 2 threads", "Gain"]
    return (
        f"A Loop of {result['steps']} trips through {result['layers']} LSTM layers of "
        f"{result['units']} units, in milliseconds:\n\n{table(titles, rows).strip()}\n\n"
        f"After {result['training_steps']} steps, the split training's weights differ from the "
        f"whole model's by at most {result['drift']:.1e} of how far those have moved."
    )


_VIEWS = {"decoder": _decoder, "loop": _loop}
