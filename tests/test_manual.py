"""The manual's figures are those of its JSON files, and its links lead somewhere."""

import json
import re
import shutil

import pytest
from support import ROOT

from bench import BenchmarkError
from bench.figures.pages import DATA, PAGES, filled

MANUAL = [
    *ROOT.glob("*.md"),
    *ROOT.glob("docs/*.md"),
    *ROOT.glob("examples/README.md"),
    *ROOT.glob("examples/*/README.md"),
    ROOT / "models/README.md",
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_figures_are_fresh(page):
    assert page.read_text() == filled(page.read_text()), "run python -m bench figures"


def test_every_set_of_figures_is_shown_with_its_origin():
    shown = re.findall(r"<!-- origin: (\S+) -->", (ROOT / "docs/figures.md").read_text())
    assert sorted(shown) == sorted(path.name for path in DATA.iterdir())


def test_a_new_result_reaches_both_pages(tmp_path):
    data = shutil.copytree(DATA, tmp_path / "figures")
    record = json.loads((data / "latency.json").read_text())
    record["summary"][0]["geometric_mean"] = 98.76
    (data / "latency.json").write_text(json.dumps(record))
    assert all("98.76" in filled(page.read_text(), data) for page in PAGES)


@pytest.mark.parametrize(
    "page, complaint",
    [
        ("<!-- latency: decoding.json -->\n<!-- end -->\n", "cannot show decoding.json"),
        ("<!-- pie: latency.json -->\n<!-- end -->\n", "names no view"),
        ("<!-- origin: int8.json -->\nProse\n<!-- origin: int8.json -->\n<!-- end -->\n", "no end"),
    ],
)
def test_a_faulty_region_is_refused(page, complaint):
    with pytest.raises(BenchmarkError, match=complaint):
        filled(page)


def prose_of(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text())


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_to_files_and_headings():
    broken = []
    for page in MANUAL:
        for link in re.findall(r"\]\(([^):\s]+)\)", re.sub(r"`[^`\n]*`", "", prose_of(page))):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.relative_to(ROOT)}: {link}")
    assert not broken
