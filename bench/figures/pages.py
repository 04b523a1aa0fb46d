"""Fills the marked regions of the manual from the JSON files in docs/figures/.

    <!-- VIEW: FILE... -->
    Whatever stands here is replaced.
    <!-- end -->

VIEW is a function of views.py or headlines.py, and gets the contents of the files.
"""

import json
import re
import textwrap
from collections.abc import Callable
from pathlib import Path

from bench import BenchmarkError
from bench.figures import (
    browser,
    cores,
    distributed,
    headlines,
    microcontroller,
    operators,
    packages,
    sets,
    splitting,
    training,
    views,
)
from bench.reports.record import FORMAT, Record
from models import ROOT

DATA = ROOT / "docs" / "figures"
PAGES = (ROOT / "docs" / "figures.md", ROOT / "README.md")
WIDTH = 110

VIEWS: dict[str, Callable[..., str]] = {
    view.__name__: view
    for view in (
        views.origin,
        views.latency,
        views.footprint,
        views.dynamic,
        views.int8_latency,
        views.int8_speedup,
        views.int8_error,
        views.decoding,
        views.rounding_cost,
        views.opencl,
        views.gpu_resources,
        views.occupancy,
        views.versus,
        views.listed,
        browser.browser,
        cores.cores,
        microcontroller.microcontroller,
        operators.operators,
        packages.packages,
        sets.sets,
        splitting.splitting,
        training.training,
        distributed.processes,
        distributed.sync_modes,
        distributed.cost_model,
        distributed.projection,
        headlines.headlines,
    )
}

_REGION = re.compile(r"^(<!-- (\w+): ([^\n]*) -->\n).*?^(?=<!-- end -->$)", re.M | re.S)


def read_record(path: Path) -> Record:
    try:
        record = json.loads(path.read_text())
    except json.JSONDecodeError as error:
        raise BenchmarkError(f"{path} is not JSON: {error}") from None
    if not isinstance(record, dict) or record.get("format") != FORMAT:
        raise BenchmarkError(f"{path} is not a result in format {FORMAT}")
    return record


def filled(page: str, data: Path = DATA) -> str:
    def fill(region: re.Match[str]) -> str:
        marker, view, files = region.groups()
        if view not in VIEWS or "<!--" in region[0].removeprefix(marker):
            raise BenchmarkError(f"{marker.strip()} names no view, or has no end")
        records = [read_record(data / name) for name in files.split()]
        try:
            text = VIEWS[view](*records)
        except (KeyError, TypeError, ValueError) as error:
            raise BenchmarkError(f"the view {view} cannot show {files}: {error!r}") from None
        return f"{marker}\n{_wrapped(text.strip())}\n\n"

    return _REGION.sub(fill, page)


def _wrapped(text: str) -> str:
    """Wraps prose, and leaves tables and code."""
    return "\n\n".join(
        block
        if block.startswith(("|", "`" * 3))
        else textwrap.fill(block, WIDTH, break_long_words=False, break_on_hyphens=False)
        for block in text.split("\n\n")
    )
