from functools import partial

from aot.passes.propagate_constant import propagate_constant
from tests.passes.graphs import DESKTOP, MICROCONTROLLER, keeps, rewrites


def test_constants_fold():
    rewrites(
        partial(propagate_constant, goal=MICROCONTROLLER),
        """
        graph(%0: f32[2])
          %1: f32[2] = concat(f32[1]{4.0}, f32[1]{9.0}, axis=0)
          %2: f32[2] = map(%1, expr=sqrt($0))
          %3: f32[2] = map(%0, %2, expr=add($0, $1))
          return %3
        """,
        """
        graph(%0: f32[2])
          %1: f32[2] = map(%0, f32[2]{2.0 3.0}, expr=add($0, $1))
          return %1
        """,
    )


def test_a_small_result_of_a_large_broadcast_folds():
    rewrites(
        partial(propagate_constant, goal=MICROCONTROLLER),
        """
        graph(%0: f32[1,2])
          %1: f32[5000,2] = view(f32[1,2]{1.0 2.0}, layout=[0,1])
          %2: f32[1,2] = reduce(%1, kind=add, axes=(0,))
          %3: f32[1,2] = map(%0, %2, expr=add($0, $1))
          return %3
        """,
        """
        graph(%0: f32[1,2])
          %1: f32[1,2] = map(%0, f32[1,2]{5000.0 10000.0}, expr=add($0, $1))
          return %1
        """,
    )


def test_a_result_far_larger_than_its_constants_stays():
    keeps(
        partial(propagate_constant, goal=MICROCONTROLLER),
        """
        graph(%0: f32[64,64])
          %1: f32[64,64] = map(f32[64,1]{...}, f32[1,64]{...}, expr=mul($0, $1))
          %2: f32[64,64] = map(%0, %1, expr=add($0, $1))
          return %2
        """,
    )


def test_it_folds_where_memory_is_plentiful():
    rewrites(
        partial(propagate_constant, goal=DESKTOP),
        """
        graph(%0: f32[64,64])
          %1: f32[64,64] = map(f32[64,1]{...}, f32[1,64]{...}, expr=mul($0, $1))
          %2: f32[64,64] = map(%0, %1, expr=add($0, $1))
          return %2
        """,
        """
        graph(%0: f32[64,64])
          %1: f32[64,64] = map(%0, f32[64,64]{...}, expr=add($0, $1))
          return %1
        """,
    )


def test_broadcast_weights_fold_so_that_they_can_be_packed():
    rewrites(
        partial(propagate_constant, goal=MICROCONTROLLER),
        """
        graph(%0: f32[1,64])
          %1: f32[64,64] = view(f32[1,1]{2.0}, layout=[0,0])
          %2: f32[1,64] = matmul(%0, %1, f32[64]{...})
          return %2
        """,
        """
        graph(%0: f32[1,64])
          %1: f32[1,64] = matmul(%0, f32[64,64]{...}, f32[64]{...})
          return %1
        """,
    )


def test_quantised_weights_stay_quantised():
    keeps(
        partial(propagate_constant, goal=DESKTOP),
        """
        graph(%0: f32[1,64])
          %1: f32[64,64] = map(i8[64,64]{...}, f32[1,1]{0.5}, i8[1,1]{0}, expr=dequantize($0, $1, $2))
          %2: f32[1,64] = matmul(%0, %1, f32[64]{...})
          return %2
        """,
    )


def test_an_index_out_of_range_is_left_for_the_run_to_report():
    keeps(
        partial(propagate_constant, goal=MICROCONTROLLER),
        """
        graph(%0: f32[1])
          %1: f32[1] = gather(f32[2]{1.0 2.0}, i64[1]{5}, axis=0)
          %2: f32[1] = map(%0, %1, expr=add($0, $1))
          return %2
        """,
    )
