"""A short seeded run. `PYTHONPATH=tests python -m random_graphs --help` describes the long one."""

import os
import sys

import numpy as np
import pytest
from support import ROOT, dnnc, run

from random_graphs import quantized
from random_graphs.builds import BUILDS
from random_graphs.campaign import Checker
from random_graphs.generate import STEPS
from random_graphs.oracle import samples_of
from random_graphs.sabotage import FAULTS, first_failure

RUNS = {
    "native": range(40),
    "portable": range(100, 120),
    "neon": range(200, 220),
    "sanitized": range(300, 310),
    "thread-sanitized": range(400, 405),
    "gcc-O2": range(500, 505),
    "pocl-gpu": range(600, 610),
    "pocl-cpu": range(700, 710),
}


@pytest.mark.parametrize("build", RUNS)
def test_random_graphs_match_the_oracle(build):
    checker = Checker(BUILDS[build], compares_unoptimized=build == "portable")
    failures = checker.failures(samples_of(RUNS[build]))
    assert {failure.name: failure.message for failure in failures} == {}


def test_the_oracle_runs_every_kind_of_step():
    """A graph that it cannot run is drawn again, which could hide a whole kind."""
    samples = samples_of(range(400))
    assert sum(s.recipe.attempt > 0 for s in samples) < len(samples) / 20
    assert {step for s in samples for step in s.graph.steps} >= {*STEPS, *quantized.STEPS}


def test_a_broken_fusion_is_caught_and_reduced(tmp_path):
    failure = first_failure(FAULTS["a maximum with an epilogue becomes a sum"], range(100))
    (sample,) = failure.samples
    assert sample.recipe.first_step == len(sample.graph.values) - 2  # one step is left
    dnnc("verify", failure.save(tmp_path))


@pytest.fixture(scope="module")
def coded_outputs():
    """Large outputs of codes, each with its sample and its position."""
    samples = samples_of(range(60), ["quantized-image"])
    found = [
        (s, position, s.expected[0][position])
        for s in samples
        for position, x in enumerate(s.graph.outputs)
        if x.dtype in quantized.BYTES and s.expected[0][position].size > 1000
    ]
    assert len(found) > 3
    return found[:6]


def test_a_tie_may_go_either_way(coded_outputs):
    tipped = 0
    for s, position, codes in coded_outputs:
        result = s.disturbed(0, lean=0.2, width=0.2, seed=1)[position]
        assert s.complaint(0, position, result) == ""
        tipped += (result != codes).any()
    assert tipped


def test_a_tie_does_not_excuse_a_wrong_code(coded_outputs):
    for s, position, codes in coded_outputs:
        one_far_off = codes.copy()
        one_far_off.flat[-1] ^= 32
        assert "should be" in s.complaint(0, position, one_far_off)
        assert "should be" in s.complaint(0, position, codes ^ 1)


def test_a_real_result_is_held_to_the_promised_accuracy():
    for s in samples_of(range(6), ["image"]):
        wrong = s.expected[0][-1].copy()
        if s.accuracy == 2e-4 and wrong.size:
            wrong.flat[0] += 5e-4 * np.abs(wrong).max() + 1e-4
            assert "should be" in s.complaint(0, len(s.graph.outputs) - 1, wrong)
            wrong.flat[0] = np.nan
            assert "should be" in s.complaint(0, len(s.graph.outputs) - 1, wrong)


def test_an_integer_is_held_to_its_last_bit():
    checked = 0
    for s in samples_of(range(20), ["wrapping"]):
        for position, right in enumerate(s.expected[0]):
            if right.dtype == np.int64 and (np.abs(right) > 2**60).all():
                assert "should be" in s.complaint(0, position, right ^ 1)
                checked += 1
    assert checked


def test_a_campaign_resumes(tmp_path):
    def campaign(count):
        flags = ["--builds", "portable", "--unoptimized", 0, "--batch", 2, "--keep", tmp_path]
        environment = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
        return run(sys.executable, "-m", "random_graphs", "--count", count, *flags, env=environment)

    campaign(2)
    journal = tmp_path / "journal.jsonl"
    journal.write_text(journal.read_text() + '\n{"key": "cut short')
    assert "4 checked, 0 failed" in campaign(4).stdout
    assert journal.read_text().count('"failures"') == 2


def test_a_plan_that_breaks_the_work_bound_is_refused():
    failure = first_failure(FAULTS["blocks are chosen without the work bound"], range(100))
    assert "repeat work that grows with an open size" in failure.message
