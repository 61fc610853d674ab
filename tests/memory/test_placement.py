import csv
import itertools
import os
import random
from pathlib import Path

import pytest

from aot.memory.placement import MemoryBlock, live_sizes, place, place_in_order


def height(offsets):
    """After checking that no two blocks collide."""
    for (a, at), (b, bt) in itertools.combinations(offsets.items(), 2):
        if a.first <= b.last and b.first <= a.last and a.size and b.size:
            assert at + a.overlap_distances.get(b, a.size) <= bt or bt + b.overlap_distances.get(a, b.size) <= at
    assert min(offsets.values()) >= 0
    return max(offset + block.size for block, offset in offsets.items())


def random_blocks(seed, count):
    generator = random.Random(seed)
    starts = [generator.randrange(count) for _ in range(count)]
    return [MemoryBlock(generator.randrange(100), start, start + generator.randrange(12)) for start in starts]


def test_the_search_reaches_a_bound_that_largest_first_misses():
    blocks = [MemoryBlock(size, k, k + 1) for k, size in enumerate([10, 6, 7, 9, 6, 8])]
    by_size = place_in_order(sorted(blocks, key=lambda block: -block.size), 100)
    assert height(place(blocks)) == max(live_sizes(blocks)) == 16 < height(by_size)


def test_leads_add_up_along_a_chain():
    blocks = [MemoryBlock(100, k, k + 1) for k in range(4)]
    for operand, made in itertools.pairwise(blocks):
        made.overlap_distances[operand] = 10
    assert max(live_sizes(blocks)) == 110
    assert list(place(blocks).values()) == [30, 20, 10, 0]


def test_an_overlap_lowers_the_bound_for_as_long_as_it_lasts():
    operand = MemoryBlock(100, 0, 3)
    assert live_sizes([operand, MemoryBlock(50, 1, 4, {operand: 10})]) == [100, 110, 110, 110, 50]


@pytest.mark.parametrize("seed", range(3))
def test_random_blocks_come_near_the_bound_and_always_the_same_way(seed):
    blocks = random_blocks(seed, 60)
    offsets = place(blocks)
    assert height(offsets) <= 1.05 * max(live_sizes(blocks))
    assert list(offsets.values()) == list(place(random_blocks(seed, 60)).values())


def test_blocks_that_do_not_fit_are_left_out():
    first, second, later = MemoryBlock(60, 0, 1), MemoryBlock(60, 1, 2), MemoryBlock(100, 2, 3)
    assert place_in_order([first, second, later], 100) == {first: 0, later: 0}


@pytest.mark.slow
@pytest.mark.skipif("AOTC_PLACEMENT" not in os.environ, reason="AOTC_PLACEMENT names no folder of problems")
def test_hard_problems_average_within_a_tenth_of_the_bound():
    ratios = []
    for path in sorted(Path(os.environ["AOTC_PLACEMENT"]).glob("*.csv")):
        rows = [{key: int(text) for key, text in row.items()} for row in csv.DictReader(path.read_text().splitlines())]
        ticks = {time: k for k, time in enumerate(sorted({row[end] for row in rows for end in ("lower", "upper")}))}
        blocks = [MemoryBlock(row["size"], ticks[row["lower"]], ticks[row["upper"]] - 1) for row in rows]
        ratios.append(height(place(blocks)) / max(live_sizes(blocks)))
    assert sum(ratios) / len(ratios) <= 1.10


def test_too_many_blocks_at_once_are_placed_without_a_search():
    """A search would hold 450 million pairs."""
    blocks = [MemoryBlock(16 << k % 2, k, k + 9_999) for k in range(50_000)]
    offsets = place(blocks)
    assert max(offset + block.size for block, offset in offsets.items()) == max(live_sizes(blocks))
    for tick in (9_999, 10_000, 33_333):
        live = sorted((offsets[block], block.size) for block in blocks if block.first <= tick <= block.last)
        assert all(offset + size <= above for (offset, size), (above, _) in itertools.pairwise(live))
