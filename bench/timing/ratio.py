"""Tells whether one program is slower than another, from times that were taken in pairs."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

CONFIDENCE = 0.9
MARGIN = 1.02  # Where code and data happen to lie in memory can move a time this much.

Verdict = Literal["slower", "faster", "alike", "unclear"]


@dataclass(frozen=True)
class Ratio:
    """The median of the pairs' ratios, with a confidence interval if there are enough pairs."""

    median: float
    interval: tuple[float, float] | None
    verdict: Verdict

    @staticmethod
    def of(pairs: Sequence[Sequence[float]]) -> "Ratio":
        """Each pair is an old time and a new one, so a ratio above 1 is a loss."""
        ratios = sorted(new / old for old, new in pairs)
        rank = _interval_rank(len(ratios))
        interval = (ratios[rank - 1], ratios[-rank]) if rank else None
        return Ratio(statistics.median(ratios), interval, _verdict(interval))


def _interval_rank(count: int) -> int:
    """The interval runs from this rank to the same rank from the top; 0 if there is none.

    This is the sign test's interval. It assumes no distribution, which suits times on a busy
    machine: each sample is as likely to lie below the true median as above it.
    """
    rank, tail = 0, 0
    while 2 * (tail := tail + math.comb(count, rank)) / 2**count <= 1 - CONFIDENCE:
        rank += 1
    return rank


def _verdict(interval: tuple[float, float] | None) -> Verdict:
    low, high = interval or (0, math.inf)
    if low > MARGIN:
        return "slower"
    if high < 1 / MARGIN:
        return "faster"
    return "alike" if low >= 1 / MARGIN and high <= MARGIN else "unclear"
