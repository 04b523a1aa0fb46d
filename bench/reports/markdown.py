"""Markdown tables that also line up in a terminal."""

from collections.abc import Iterable, Sequence


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Columns that hold only figures are set to the right."""
    lines = [list(header), *([str(cell) for cell in row] for row in rows)]
    columns = []
    for title, *cells in zip(*lines, strict=True):
        width = max(3, len(title), *map(len, cells))
        is_figures = not any(cell[:1].isalpha() and cell != "failed" for cell in cells)
        pad, rule = (str.rjust, ":") if is_figures else (str.ljust, "-")
        padded = [pad(cell, width) for cell in cells]
        columns.append([pad(title, width), rule.rjust(width, "-"), *padded])
    return "".join(f"| {' | '.join(line)} |\n" for line in zip(*columns, strict=True))


def figure(value: float | None, unit: float = 1) -> str:
    """At least three significant digits."""
    if value is None:
        return ""
    value /= unit
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"
