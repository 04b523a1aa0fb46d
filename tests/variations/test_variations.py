"""A short seeded run. `PYTHONPATH=tests python -m variations --help` describes the long one."""

import os
import re
import sys
from random import Random

from support import ROOT, run

from variations.__main__ import failures
from variations.oracles import answered
from variations.vary import Varier, read_suite


def test_variations_match_the_oracles(tmp_path):
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    flags = ["^(AveragePool|Conv|Pad|Resize|Slice)$", "--out", tmp_path]
    summary = run(sys.executable, "-m", "variations", *flags, env=environment).stdout
    assert int(re.search(r"(\d+) checked, \d+ refused, 0 wrong", summary)[1]) >= 20


def test_a_wrong_output_is_traced_to_its_case():
    variations = Varier(read_suite()["Sigmoid"], Random(0)).variations(30)
    found = [it for it in answered(variations, False) if it[1][0].size]
    right, (case, outputs) = [it for it in found if it[0].opset == found[0][0].opset][:2]
    (failure,) = failures([right, (case, [outputs[0] + 1])], [])
    assert failure.verdict == "WRONG"
    assert [it for it, _ in failure.batch] == [case]
