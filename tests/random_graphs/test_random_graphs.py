"""A short seeded run. `PYTHONPATH=tests python -m random_graphs --help` describes the long one."""

import pytest

from random_graphs.campaign import Build, find_failures, samples_of

BATCH = 12


# NEON's kernels are plain C on any processor, so AddressSanitizer sees their partial vectors too.
@pytest.mark.parametrize(
    ("seed", "build"),
    [(0, Build()), (100, Build("portable")), (200, Build("neon", is_sanitized=True))],
    ids=["native", "portable", "sanitized"],
)
def test_random_graphs_match_onnx_runtime(seed, build):
    samples = samples_of(range(seed, seed + BATCH))
    assert len(samples) > BATCH // 2
    assert {failure.name: failure.message for failure in find_failures(build, samples)} == {}


def test_a_wrong_answer_is_traced_to_its_graph():
    samples = samples_of(range(2))
    samples[1].expected[0][-1] = samples[1].expected[0][-1] + 1
    failures = find_failures(Build("portable"), samples)
    assert [failure.name for failure in failures] == ["1"]
