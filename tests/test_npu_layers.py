"""Four layers that NPU compilers have built in and ONNX spells out, each against its own version in numpy."""

from itertools import groupby

import numpy as np

from tests.models import assert_same, parse, random, run_compiled


def test_nv12_to_rgb():
    model = parse(
        """g (uint8[9,8] frame) => (uint8[6,8,3] rgb) {
          luma, chroma = Split(frame, planes)
          y = Reshape(luma, y_shape)
          pairs = Reshape(chroma, pair_shape)
          spread = Expand(pairs, spread_shape)
          uv = Reshape(spread, uv_shape)
          yuv = Concat<axis=2>(y, uv)
          real = Cast<to=1>(yuv)
          centred = Sub(real, black)
          mixed = MatMul(centred, matrix)
          rounded = Round(mixed)
          clipped = Clip(rounded, low, high)
          rgb = Cast<to=2>(clipped)
        }""",
        planes=[6, 3],
        y_shape=[6, 8, 1],
        pair_shape=[3, 1, 4, 1, 2],
        spread_shape=[3, 2, 4, 2, 2],
        uv_shape=[6, 8, 2],
        black=np.float32([16, 128, 128]),
        matrix=np.float32([[298, 298, 298], [0, -100, 516], [409, -208, 0]]) / 256,  # BT.601, exact in float32
        low=np.float32(0),
        high=np.float32(255),
    )
    frame = np.random.default_rng(0).integers(0, 256, (9, 8), np.uint8)
    expected = np.zeros((6, 8, 3), np.uint8)
    for row, column in np.ndindex(6, 8):
        y = 298 * (int(frame[row, column]) - 16)
        u, v = (int(frame[6 + row // 2, column // 2 * 2 + k]) - 128 for k in (0, 1))
        expected[row, column] = [
            min(max(round(c / 256), 0), 255) for c in (y + 409 * v, y - 100 * u - 208 * v, y + 516 * u)
        ]
    assert_same(run_compiled(model, {"frame": frame}), [expected])


def overlap(a, b):
    shared = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)


def test_region_proposals():
    centres = np.float32([(x, y) for y in range(4, 48, 8) for x in range(4, 48, 8) for _ in range(2)])
    sizes = np.float32([(10, 20), (24, 12)] * 36)
    model = parse(
        """g (float[72] scores, float[72,4] deltas) => (float[?,4] proposals) {
          shifts, growths = Split<axis=1, num_outputs=2>(deltas)
          moves = Mul(shifts, sizes)
          middles = Add(centres, moves)
          factors = Exp(growths)
          reaches = Mul(half_sizes, factors)
          starts = Sub(middles, reaches)
          ends = Add(middles, reaches)
          corners = Concat<axis=1>(starts, ends)
          boxes = Clip(corners, zero, image_size)
          top_scores, top = TopK(scores, candidates)
          top_boxes = Gather(boxes, top)
          lows, highs = Split<axis=1, num_outputs=2>(top_boxes)
          sides = Sub(highs, lows)
          shortest = ReduceMin<keepdims=0>(sides, last)
          large = GreaterOrEqual(shortest, least_side)
          large_boxes = Compress<axis=0>(top_boxes, large)
          large_scores = Compress<axis=0>(top_scores, large)
          b = Unsqueeze(large_boxes, first)
          s = Unsqueeze(large_scores, first_two)
          rows = NonMaxSuppression(b, s, most, most_overlap)
          kept = Gather<axis=1>(rows, box_column)
          proposals = Gather(large_boxes, kept)
        }""",
        centres=centres,
        sizes=sizes,
        half_sizes=sizes / 2,
        zero=np.float32(0),
        image_size=np.float32(48),
        candidates=[40],
        last=[1],
        least_side=np.float32(8),
        first=[0],
        first_two=[0, 1],
        most=30,
        most_overlap=np.float32(0.3),
        box_column=2,
    )
    scores, deltas = random(72), random(72, 4) * 0.3
    expected = []
    for k in np.argsort(-scores)[:40]:
        middle, size = centres[k] + deltas[k, :2] * sizes[k], sizes[k] * np.exp(deltas[k, 2:])
        box = np.clip([*(middle - size / 2), *(middle + size / 2)], 0, 48)
        if min(box[2:] - box[:2]) >= 8 and all(overlap(box, other) <= 0.3 for other in expected):
            expected.append(box)
    assert 5 < len(expected) < 30
    assert_same(run_compiled(model, {"scores": scores, "deltas": deltas}), [np.float32(expected)])


def bilinear(plane, y, x):
    top, left = int(y), int(x)
    return np.array([top + 1 - y, y - top]) @ plane[top : top + 2, left : left + 2] @ np.array([left + 1 - x, x - left])


def test_position_sensitive_roi_pooling():
    model = parse(
        """g (float[1,18,12,12] maps, float[4,4] rois) => (float[4,2,3,3] pooled) {
          every_bin = RoiAlign<output_height=3, output_width=3, sampling_ratio=2>(maps, rois, images)
          square = Reshape(every_bin, square_shape)
          own_bin = Einsum<equation="rcbb->rcb">(square)
          pooled = Reshape(own_bin, pooled_shape)
        }""",
        images=[0] * 4,
        square_shape=[4, 2, 9, 9],
        pooled_shape=[4, 2, 3, 3],
    )
    maps, rois = random(1, 18, 12, 12), np.float32([[1, 1, 10, 10], [2.5, 3, 4, 9], [6, 1, 11, 2.5], [3, 3, 9.2, 7.7]])
    expected = np.zeros((4, 2, 3, 3), np.float32)
    for region, channel, i, j in np.ndindex(expected.shape):
        left, top, right, bottom = rois[region] - 0.5
        ys = [top + (i + part) * (bottom - top) / 3 for part in (0.25, 0.75)]
        xs = [left + (j + part) * (right - left) / 3 for part in (0.25, 0.75)]
        plane = maps[0, channel * 9 + i * 3 + j]
        expected[region, channel, i, j] = np.mean([bilinear(plane, y, x) for y in ys for x in xs])
    assert_same(run_compiled(model, {"maps": maps, "rois": rois}), [expected])


def test_ctc_greedy_decoding():
    model = parse(
        """g (float[40,4] logits) => (int64[?] text) {
          best = ArgMax<axis=1, keepdims=0>(logits)
          before = Pad(best, shift)
          repeated = Equal(best, before)
          silent = Equal(best, blank)
          dropped = Or(repeated, silent)
          kept = Not(dropped)
          text = Compress(best, kept)
        }""",
        shift=[1, -1],
        blank=0,
    )
    logits = random(40, 4)
    expected = [symbol for symbol, _ in groupby(logits.argmax(1)) if symbol]
    assert_same(run_compiled(model, {"logits": logits}), [np.int64(expected)])
