"""Writes the manual's measured figures from the JSON files in docs/figures/.

That is the tables of docs/figures.md, the README's headline figures, and the chart docs/speed.svg.
"""

import argparse

from bench.figures.pages import DATA, PAGES, filled, read_record
from bench.reports.chart import draw_chart
from models import ROOT
from models.command_line import progress


def run(options: argparse.Namespace) -> bool:
    texts = {page: filled(page.read_text()) for page in PAGES}
    stale = [page for page, text in texts.items() if text != page.read_text()]
    if options.check:
        for page in stale:
            progress(f"{page} is out of date; run python -m bench figures")
        return not stale
    for page in stale:
        page.write_text(texts[page])
        progress(f"wrote {page}")
    latency = read_record(DATA / "latency.json")
    draw_chart(latency, latency["processor"], [ROOT / "docs" / "speed.svg"])
    return True
