"""Steps whose result may lie in the buffer of an operand, or overlap it."""

from aot import ops
from aot.ir import constant
from aot.ir.strided import Strided
from aot.ir.types import is_float
from fuzz.builder import need


def flip(scope, x):
    return ops.slice_axis(x, scope.axis(), None, None, -1)


def transpose(scope, x):
    return ops.reshape(ops.transpose(x, scope.random.permutation(x.rank).tolist()), x.shape)


def repeat(scope, x):
    return ops.broadcast(_part(scope, x, scope.axis(), 1), x.shape)


def _part(scope, x, axis, size):
    """Mostly at one end."""
    spare = x.shape[axis] - size
    start = scope.choice((0, spare, scope.integer(0, spare)))
    return ops.slice_axis(x, axis, start, start + size)


def _cut(scope):
    """An axis, and the sizes of two parts of it."""
    axis = scope.axis()
    need(scope.shape[axis] > 1)
    first = scope.choice((1, scope.integer(1, scope.shape[axis] - 1)))
    return axis, first, scope.shape[axis] - first


def shift_in(scope, x):
    """As a FIFO does, from either end."""
    axis, new, kept = _cut(scope)
    parts = [_part(scope, x, axis, kept), _part(scope, scope.value(), axis, new)]
    return ops.concat(parts[:: scope.choice((1, 1, -1))], axis)


def window_of_concat(scope, x):
    axis = scope.axis()
    whole = ops.concat([x, *(scope.value() for _ in range(scope.integer(1, 2)))][:: scope.choice((1, -1))], axis)
    if scope.chance(0.3):
        scope.values.append(_part(scope, whole, axis, x.shape[axis]))
    return _part(scope, whole, axis, x.shape[axis])


def pad(scope, x):
    axis, added, kept = _cut(scope)
    before = scope.integer(0, added)
    amounts = [(before, added - before) if k == axis else (0, 0) for k in range(x.rank)]
    return ops.pad(_part(scope, x, axis, kept), amounts, _fill(scope))


def _fill(scope):
    if scope.chance(0.15):
        return ops.view(scope.value(), Strided((), (), 0))
    return constant(scope.choice((0, 0, 0, 5)), scope.dtype)


def _indices(scope, size, count):
    indices = constant(scope.random.integers(-size, size, count))
    return (
        indices if scope.chance(0.5) else ops.scalar("mod", ops.scalar("add", indices, scope.extent()), constant(size))
    )


def gather(scope, x):
    axis = scope.axis()
    return ops.gather(x, _indices(scope, x.shape[axis], x.shape[axis]), axis)


def scatter(scope, x):
    count = scope.choice((1, scope.integer(1, x.shape[0])))
    updates = _part(scope, scope.value(), 0, count)
    return ops.scatter(x, _indices(scope, x.shape[0], count), updates, scope.choice((None, None, "add", "max")))


def sort(scope, x):
    need(not is_float(x.dtype))
    return ops.sort(x, x.shape[-1], descending=scope.chance(0.5))[0]


def insert(scope, x):
    axis = scope.axis()
    update = _part(scope, scope.value(), axis, scope.integer(1, x.shape[axis]))
    return ops.insert(x, update, axis, scope.extent(), scope.extent())


def _extents(scope):
    return {axis: scope.extent() for axis in scope.axes()}


def corner(scope, x):
    return ops.corner(x, _extents(scope), _fill(scope))


def within_extents(scope, x):
    """As the frontend writes an operator on tensors whose sizes vary. The first corner may then need no copy."""
    extents = _extents(scope)
    return ops.corner(scope.after_a_step(ops.corner(x, extents, _fill(scope))), extents, _fill(scope))


def repack(scope, x):
    """As it writes a reshape of them."""
    extents, order = _extents(scope), scope.random.permutation(x.rank).tolist()
    moved = {order.index(axis): extent for axis, extent in extents.items()}
    unpacked = ops.unpack(ops.pack(x, extents), [x.shape[axis] for axis in order], moved)
    return ops.reshape(unpacked, x.shape)


STEPS = {
    **{flip: 1, transpose: 1, repeat: 0.3, shift_in: 2, window_of_concat: 1, pad: 0.7, gather: 0.7},
    **{scatter: 1.5, sort: 0.5, insert: 1.5, corner: 1, within_extents: 3, repack: 1},
}
