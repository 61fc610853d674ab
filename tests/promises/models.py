"""Small models for the options that the examples do not need."""

import numpy as np

from tests.models import parse

HALVE = "acme.Halve=halve:float32[1,4]"
HALVE_C = "int halve(const float *x, float *y) { for (int k = 0; k < 4; k++) y[k] = x[k] / 2; return 0; }\n"


def halving():
    return parse("g (float[1,4] x) => (float[1,4] y) { y = acme.Halve(x) }", domains={"acme": 1})


def scaled():
    return parse("g (float[1,n] x, float[1] factor) => (y) { product = Mul(x, factor)  y = Neg(product) }")


def counting():
    text = """g (float[1] x, int64 limit) => (y) {
        y = Loop(limit, "", x) <body = step (int64 trip, bool go, float[1] old) => (bool more, float[1] new) {
            more = Identity(go)
            new = Add(old, old)
        }>
    }"""
    return parse(text)


def lookup():
    """An index that may be out of range, and an output whose size depends on the data."""
    text = "g (int32[3] index) => (found) { picked = Gather(table, index)  found = NonZero(picked) }"
    return parse(text, table=np.float32([0, 1, 0, 2]))


def total():
    return parse("g (float[2] x, float[2] sum) => (y, next) { next = Add(sum, x)  y = Neg(next) }")


def dense():
    return parse(
        "g (float[1,32] x) => (y) { y = MatMul(x, w) }", w=np.arange(32 * 64, dtype=np.float32).reshape(32, 64)
    )
