"""The architecture page shows what dnnc really prints."""

import re

from support import ROOT, dnnc, normal, saved
from text_models import parse

PAGE = (ROOT / "docs/architecture.md").read_text()


def without_numbering(text):
    """Tensors are numbered by all that was made before them."""
    return re.sub(r"\b([tw])\d+(?=[:\[])", r"\1", re.sub(r" +$", "", text, flags=re.M))


def test_the_dumps_are_real(tmp_path):
    text = re.search(r"```onnx\n(.*?)```", PAGE, re.S)[1]
    model = saved(tmp_path, parse(text, weights={"w": normal(32, 10), "bias": normal(10)}))
    shown = re.findall(r"<!-- (dump|excerpt): (\w+) -->\n```\w*\n(.*?)```", PAGE, re.S)
    assert len(shown) == 7
    for kind, name, lines in shown:
        flags = [] if name == "source" else ["--dump", name]
        printed = dnnc(model, "--isa", "avx2", "-o", tmp_path / "out", *flags).stdout
        printed = printed if flags else (tmp_path / "out/model.c").read_text()
        assert without_numbering(lines) in without_numbering(printed), name
        assert kind == "excerpt" or lines.count("\n") == printed.count("\n"), name


def test_the_pipeline_is_listed_in_order():
    message = dnnc("model.onnx", "--dump", "?", status=2).stderr
    section = PAGE.partition("## The pipeline")[2].partition("\n## ")[0]
    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", section, re.M))
    assert re.findall("`(.*?)`", first_cells) == re.search("one of: (.*)", message)[1].split(", ")
