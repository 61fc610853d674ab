import json

import aot
from tests.command import DIGITS
from tests.models import parse, random


def test_the_steps_add_up_and_the_buffers_fit():
    report = aot.compile(DIGITS).report()
    assert report == json.loads(json.dumps(report))
    steps = report["steps"]
    assert [step["macs"] for step in steps if step["macs"]] == [9216, 9216, 32768, 73728, 2560]
    assert sum(step["weight_bytes"] for step in steps) == report["weight_bytes"]
    assert steps[0]["nodes"] == ["Conv '/0/0.0/Conv'", "Relu '/0/0.2/Relu'"]
    assert steps[report["peak_step"]]["live_bytes"] == max(step["live_bytes"] for step in steps)
    assert max(buffer["offset"] + buffer["bytes"] for buffer in report["buffers"]) <= report["scratch_bytes"]
    assert (report["io_bytes"], report["float_nodes"]) == (4 * (64 + 10), None)
    fusion = next(step for step in report["passes"] if step["name"] == "fuse_epilogues")
    assert fusion["change"]["map"] < 0


def test_running_by_rows_is_no_more_work():
    report = aot.compile(DIGITS, optimize="ram").report()
    assert any(step["by_rows"] for step in report["steps"])
    assert report["macs"] == sum(step["macs"] for step in report["steps"]) == 127488


def test_work_counts_every_trip_of_a_loop_and_the_costlier_branch():
    text = """g (float[1, 8] x, bool c) => (y) {
        y = Loop(five, "", x) <body = b (int64 i, bool go, float[1, 8] v) => (more, next) {
            more = Identity(go)
            next = If(c) <
                then_branch = t () => (once) { once = MatMul(v, w) },
                else_branch = e () => (twice) { a = MatMul(v, u) r = Relu(a) twice = MatMul(r, u) }
            >
        }>
    }"""
    assert aot.compile(parse(text, five=5, w=random(8, 8), u=random(8, 8, seed=1))).report()["macs"] == 5 * 2 * 64
